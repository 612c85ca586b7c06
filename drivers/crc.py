"""The two CRC-16s of the polynomial 0x8005 that servo buses use."""


def _forward_entry(byte: int) -> int:
    crc = byte << 8
    for _ in range(8):
        crc = (crc << 1 ^ (0x8005 if crc & 0x8000 else 0)) & 0xFFFF
    return crc


_FORWARD = [_forward_entry(byte) for byte in range(256)]


def dynamixel_crc(data: bytes) -> bytes:
    crc = 0
    for byte in data:
        crc = (crc << 8 & 0xFFFF) ^ _FORWARD[crc >> 8 ^ byte]
    return crc.to_bytes(2, "little")


def modbus_crc(data: bytes) -> bytes:
    crc = 0xFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return crc.to_bytes(2, "little")
