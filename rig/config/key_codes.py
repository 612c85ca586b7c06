"""Names for the Linux key codes of pedals and gamepads (linux/input-event-codes.h)."""

from rig.settings import nearest

_ROWS = {2: "1234567890", 16: "qwertyuiop", 30: "asdfghjkl", 44: "zxcvbnm"}
_BUTTONS = "south east c north west z tl tr tl2 tr2 select start mode thumbl thumbr"
CODES = {
    **{f"btn_{name}": code for code, name in enumerate(_BUTTONS.split(), 0x130)},
    **{key: first + at for first, row in _ROWS.items() for at, key in enumerate(row)},
    **{f"f{number}": 58 + number for number in range(1, 11)},
    "esc": 1,
    "tab": 15,
    "enter": 28,
    "space": 57,
    "f11": 87,
    "f12": 88,
    "kpenter": 96,
    "up": 103,
    "pageup": 104,
    "left": 105,
    "right": 106,
    "down": 108,
    "pagedown": 109,
}


def key_code(name: str) -> int:
    """Returns the code of a key that is named as "b", "KEY_B" or "code48"."""
    word = name.strip().lower().removeprefix("key_")
    if word in CODES:
        return CODES[word]
    if word.startswith("code") and word[4:].isdecimal():
        return int(word[4:])
    hint = f'did you mean "code{word}"?' if word.isdecimal() else nearest(word, CODES)
    raise ValueError(f"there is no key {name!r}; {hint}")


def key_name(code: int) -> str:
    return next((name for name, known in CODES.items() if known == code), f"code{code}")
