"""The part of <linux/videodev2.h> that capture needs, for 64-bit Linux.

Names follow the header, and the tests compare every number and offset with it.
"""

from ctypes import Structure, c_char, c_int32, c_long, c_uint32, c_ulong, sizeof

V4L2_BUF_TYPE_VIDEO_CAPTURE = 1
V4L2_MEMORY_MMAP = 1
V4L2_FIELD_NONE = 1
V4L2_CAP_VIDEO_CAPTURE = 0x1
V4L2_CAP_STREAMING = 0x4000000
V4L2_BUF_FLAG_ERROR = 0x40
V4L2_BUF_FLAG_TIMESTAMP_MASK = 0xE000
V4L2_BUF_FLAG_TIMESTAMP_MONOTONIC = 0x2000
V4L2_FRMSIZE_TYPE_DISCRETE = 1
V4L2_FRMIVAL_TYPE_DISCRETE = 1
V4L2_CTRL_FLAG_DISABLED = 0x1
V4L2_CID_AUTO_WHITE_BALANCE = 0x98090C
V4L2_CID_GAIN = 0x980913
V4L2_CID_POWER_LINE_FREQUENCY = 0x980918
V4L2_CID_WHITE_BALANCE_TEMPERATURE = 0x98091A
V4L2_CID_EXPOSURE_AUTO = 0x9A0901
V4L2_CID_EXPOSURE_ABSOLUTE = 0x9A0902
V4L2_CID_EXPOSURE_AUTO_PRIORITY = 0x9A0903
V4L2_CID_FOCUS_ABSOLUTE = 0x9A090A
V4L2_CID_FOCUS_AUTO = 0x9A090C
V4L2_EXPOSURE_AUTO = 0
V4L2_EXPOSURE_MANUAL = 1
V4L2_EXPOSURE_SHUTTER_PRIORITY = 2
V4L2_EXPOSURE_APERTURE_PRIORITY = 3
V4L2_PIX_FMT_MJPEG = int.from_bytes(b"MJPG", "little")
V4L2_PIX_FMT_YUYV = int.from_bytes(b"YUYV", "little")


def _u32(names: str) -> list[tuple[str, type[c_uint32]]]:
    return [(name, c_uint32) for name in names.split()]


class Capability(Structure):
    _fields_ = (
        ("driver", c_char * 16),
        ("card", c_char * 32),
        ("bus_info", c_char * 32),
        *_u32("version capabilities device_caps"),
        ("_rest", c_uint32 * 3),
    )


class Format(Structure):
    """A `v4l2_format` with the members of `fmt.pix`, padded for that union's pointers."""

    _fields_ = (
        *_u32("type _padding width height pixelformat field bytesperline sizeimage"),
        ("_rest", c_uint32 * 44),
    )


class StreamParm(Structure):
    """A `v4l2_streamparm` with the members of `parm.capture.timeperframe`."""

    _fields_ = (
        *_u32("type _capability _capturemode numerator denominator"),
        ("_rest", c_uint32 * 46),
    )


class RequestBuffers(Structure):
    _fields_ = (*_u32("count type memory"), ("_rest", c_uint32 * 2))


class Buffer(Structure):
    _fields_ = (
        *_u32("index type bytesused flags field"),
        ("tv_sec", c_long),
        ("tv_usec", c_long),
        ("_timecode", c_uint32 * 4),
        *_u32("sequence memory"),
        ("offset", c_ulong),
        ("length", c_uint32),
        ("_rest", c_uint32 * 2),
    )


class Control(Structure):
    _fields_ = (("id", c_uint32), ("value", c_int32))


class QueryControl(Structure):
    _fields_ = (
        *_u32("id type"),
        ("name", c_char * 32),
        *((name, c_int32) for name in ("minimum", "maximum", "step", "default_value")),
        ("flags", c_uint32),
        ("_rest", c_uint32 * 2),
    )


class FrameSize(Structure):
    _fields_ = (*_u32("index pixel_format type width height"), ("_rest", c_uint32 * 6))


class FrameInterval(Structure):
    _fields_ = (
        *_u32("index pixel_format width height type numerator denominator"),
        ("_rest", c_uint32 * 6),
    )


_WRITE, _READ = 1, 2


def _request(number: int, argument: type[Structure | c_int32], way: int = _READ | _WRITE) -> int:
    return way << 30 | sizeof(argument) << 16 | ord("V") << 8 | number


VIDIOC_QUERYCAP = _request(0, Capability, _READ)
VIDIOC_S_FMT = _request(5, Format)
VIDIOC_REQBUFS = _request(8, RequestBuffers)
VIDIOC_QUERYBUF = _request(9, Buffer)
VIDIOC_QBUF = _request(15, Buffer)
VIDIOC_DQBUF = _request(17, Buffer)
VIDIOC_STREAMON = _request(18, c_int32, _WRITE)
VIDIOC_S_PARM = _request(22, StreamParm)
VIDIOC_G_CTRL = _request(27, Control)
VIDIOC_S_CTRL = _request(28, Control)
VIDIOC_QUERYCTRL = _request(36, QueryControl)
VIDIOC_ENUM_FRAMESIZES = _request(74, FrameSize)
VIDIOC_ENUM_FRAMEINTERVALS = _request(75, FrameInterval)
