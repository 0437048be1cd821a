"""Whether the device that was asked for can be used."""

from bayesmap.errors import InputError


def require_device(device: str) -> None:
    """Refuse a device that cannot be used. There is no falling back to the CPU."""
    if device == "cpu":
        return
    from bayesmap_kernels.cuda.runtime import what_is_missing

    if missing := what_is_missing():
        raise InputError(f"{missing} Or use --device cpu.", ("device",))
