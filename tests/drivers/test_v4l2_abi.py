import ctypes
import shutil
import subprocess
from pathlib import Path

from rig.drivers import v4l2_abi as abi
from rig.drivers.camera_controls import POWER_LINE_MENU
from tests.support.harness import need


def test_every_number_and_offset_is_that_of_the_kernel_header(tmp_path):
    need(shutil.which("gcc") and Path("/usr/include/linux/videodev2.h").exists(), "gcc and headers")
    structs = {
        abi.Capability: ("v4l2_capability", {}),
        abi.Format: (
            "v4l2_format",
            {"fmt.pix.": "width height pixelformat field bytesperline sizeimage"},
        ),
        abi.StreamParm: (
            "v4l2_streamparm",
            {"parm.capture.timeperframe.": "numerator denominator"},
        ),
        abi.RequestBuffers: ("v4l2_requestbuffers", {}),
        abi.Buffer: ("v4l2_buffer", {"timestamp.": "tv_sec tv_usec", "m.": "offset"}),
        abi.Control: ("v4l2_control", {}),
        abi.QueryControl: ("v4l2_queryctrl", {}),
        abi.FrameSize: ("v4l2_frmsizeenum", {"discrete.": "width height"}),
        abi.FrameInterval: ("v4l2_frmivalenum", {"discrete.": "numerator denominator"}),
    }
    assert set(structs) == {
        s for s in ctypes.Structure.__subclasses__() if s.__module__ == abi.__name__
    }
    ours = {name: value for name, value in vars(abi).items() if name.startswith(("V4L2", "VIDIOC"))}
    for index, setting in enumerate(POWER_LINE_MENU):
        suffix = {"off": "DISABLED", "auto": "AUTO"}.get(setting, f"{setting}HZ")
        ours[f"V4L2_CID_POWER_LINE_FREQUENCY_{suffix}"] = index
    for struct, (name, nested) in structs.items():
        ours[f"sizeof(struct {name})"] = ctypes.sizeof(struct)
        prefixes = {field: prefix for prefix, names in nested.items() for field in names.split()}
        for field, _ in struct._fields_:
            if not field.startswith("_"):
                member = prefixes.get(field, "") + field
                ours[f"offsetof(struct {name}, {member})"] = getattr(struct, field).offset
    prints = "".join(f'printf("%lu\\n", (unsigned long)({text}));' for text in ours)
    headers = "".join(f"#include <{h}.h>\n" for h in ("stddef", "stdio", "linux/videodev2"))
    source = f"{headers}int main(void) {{ {prints} }}"
    subprocess.run(["gcc", "-xc", "-", "-o", tmp_path / "abi"], input=source, text=True, check=True)
    theirs = map(int, subprocess.check_output([tmp_path / "abi"]).split())
    assert ours == dict(zip(ours, theirs, strict=True))
