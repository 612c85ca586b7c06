"""The error of a device that `rig doctor` can report as well."""

from rig.driver import DeviceError, Diagnosis


class FixableError(DeviceError):
    """A fault whose cause and remedy are known apart."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__(f"{cause}; {remedy}")
        self.diagnosis = Diagnosis("problem", cause, remedy)
