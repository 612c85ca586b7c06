# For .ci/lerobot and .ci/peers to source, in the repository's root. Each peer gets an environment
# of its own, unless its variable names a Python that has it already.
# Needs uv, and .venv on Python 3.12 or later with the dev group.

environment() { # NAME REQUIREMENT...; prints its Python
    folder="${XDG_CACHE_HOME:-$HOME/.cache}/teleop-rig/$1"
    shift
    uv venv --quiet --allow-existing --python .venv/bin/python "$folder" &&
        uv pip install --quiet --python "$folder/bin/python" "$@" &&
        echo "$folder/bin/python"
}

need_lerobot() {
    RIG_LEROBOT_PYTHON="${RIG_LEROBOT_PYTHON:-$(environment lerobot \
        'lerobot[feetech,training]==0.7.1' torch==2.10.0 torchvision==0.25.0 pyzmq msgpack)}"
    export RIG_LEROBOT_PYTHON
}

# The last release that reads v2.1, with libraries of its time, and Diffusion Policy's zarr 2.
need_lerobot_v2() {
    RIG_LEROBOT_V2_PYTHON="${RIG_LEROBOT_V2_PYTHON:-$(environment lerobot-v2 \
        lerobot==0.3.3 torch==2.7.1 av==15.1.0 datasets==3.6.0 zarr==2.18.7)}"
    export RIG_LEROBOT_V2_PYTHON
}
