# For the scripts of this folder to source, in the repository's root. Each program that cannot share
# ours gets an environment of its own, unless its variable names a Python that has it already.
# Needs uv, and .venv with the dev group.

cache="${XDG_CACHE_HOME:-$HOME/.cache}/teleop-rig"

conda_prefix() { # NAME PACKAGE...
    prefix=$cache/$1
    shift
    [ -d "$prefix" ] || micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2
}

python_of() { # VERSION; prints an interpreter of it
    PYENV_VERSION=$1 uv python find --system --no-project --resolve-links "$1" 2>/dev/null ||
        { conda_prefix "python-$1" "python=$1" && echo "$cache/python-$1/bin/python"; }
}

environment() { # NAME VERSION REQUIREMENT...; prints its Python
    folder=$cache/$1 base=$(python_of "$2")
    shift 2
    uv venv --quiet --allow-existing --no-project --python "$base" "$folder" &&
        uv pip install --quiet --python "$folder/bin/python" "$@" &&
        echo "$folder/bin/python"
}

need_lerobot() {
    RIG_LEROBOT_PYTHON="${RIG_LEROBOT_PYTHON:-$(environment lerobot 3.12 \
        'lerobot[feetech,training]==0.7.1' torch==2.10.0 torchvision==0.25.0 pyzmq msgpack)}"
    export RIG_LEROBOT_PYTHON
}

# PyTorch on our own Python, for `rig.Dataset`.
need_torch() {
    RIG_TORCH_PYTHON="${RIG_TORCH_PYTHON:-$(environment torch "$(cat .python-version)" torch)}"
    export RIG_TORCH_PYTHON
}

# The oldest release that the hook supports, on the Python of its time.
need_lerobot_oldest() {
    RIG_LEROBOT_OLDEST_PYTHON="${RIG_LEROBOT_OLDEST_PYTHON:-$(environment lerobot-oldest 3.10 \
        'lerobot[feetech]==0.3.2' torch==2.7.1 av==15.1.0 datasets==3.6.0 pyzmq tomli)}"
    export RIG_LEROBOT_OLDEST_PYTHON
}

# The last release that reads v2.1, with libraries of its time, and Diffusion Policy's zarr 2.
need_lerobot_v2() {
    RIG_LEROBOT_V2_PYTHON="${RIG_LEROBOT_V2_PYTHON:-$(environment lerobot-v2 3.12 \
        lerobot==0.3.3 torch==2.7.1 av==15.1.0 datasets==3.6.0 zarr==2.18.7)}"
    export RIG_LEROBOT_V2_PYTHON
}

need_pinocchio() {
    RIG_PINOCCHIO_PYTHON="${RIG_PINOCCHIO_PYTHON:-$(environment pinocchio 3.12 pin)}"
    export RIG_PINOCCHIO_PYTHON
}

need_realsense() {
    [ -n "${RIG_REALSENSE_PYTHON-}" ] && return
    python=$(environment realsense 3.12 pyrealsense2 msgpack msgspec numpy pydantic pyzmq \
        pytest pytest-timeout)
    if [ "$(uname -m)" = aarch64 ] && ! "$python" -c 'import pyrealsense2' 2>/dev/null; then
        # The aarch64 wheel needs glibc 2.38, and Debian 12 has 2.36. So Python starts through a
        # newer loader, with `--argv0` to keep it in its environment.
        CONDA_OVERRIDE_GLIBC=2.39 conda_prefix glibc sysroot_linux-aarch64=2.39 libstdcxx
        lib=$cache/glibc/aarch64-conda-linux-gnu/sysroot/lib64
        cat >"$python-glibc" <<END
#!/bin/sh
exec "$lib/ld-linux-aarch64.so.1" --argv0 "\$0" \\
    --library-path "$lib:$cache/glibc/lib:/usr/lib/aarch64-linux-gnu" "$(realpath "$python")" "\$@"
END
        python=$python-glibc
        chmod +x "$python"
    fi
    export RIG_REALSENSE_PYTHON="$python"
}
