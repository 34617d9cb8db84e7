"""The file options, checked."""

from numbers import Integral

from ope.errors import LimitError, SettingError
from ope.limits import MAX_FEATURES
from ope.settings.files import FORMATS, FileOptions

DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}
SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}

# The formats in which an option means something. Elsewhere it is refused, not ignored.
TEXT = ("csv", "json", "vw", "vw-adf", "dsjson", "r6")
APPLIES = {
    "columns": ("csv", "xlsx"),
    "separator": ("csv",),
    "decimal": ("csv", "xlsx"),
    "encoding": TEXT,
    "skip_rows": (*TEXT, "xlsx"),
    "skip_footer": (*TEXT, "xlsx"),
    "ragged_rows": ("csv",),
    "sheet": ("xlsx",),
}


def check_options(options: FileOptions) -> None:
    """Refuse values that make no sense for any file."""
    choices = {"input_format": FORMATS, "decimal": DECIMALS, "ragged_rows": ("skip", "pad")}
    for name, allowed in choices.items():
        if (value := getattr(options, name)) not in (None, *allowed):
            words = ", ".join(word for word in allowed if len(word) > 1)
            raise SettingError(f"{_flag(name)} cannot be {value!r}. Choose from: {words}.")
    for name, least in {"skip_rows": 0, "skip_footer": 0, "hash_width": 1}.items():
        value = getattr(options, name)
        if (least or value is not None) and not (
            isinstance(value, Integral) and least <= int(value)
        ):
            raise SettingError(f"{_flag(name)} must be a whole number from {least}, not {value!r}.")
    if options.hash_width > MAX_FEATURES:
        raise LimitError(f"--hash-width can be at most {MAX_FEATURES:,}.")
    mark = separator(options)
    if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
        raise SettingError(f"--separator cannot be {mark!r}. Give one character, tab or space.")
    try:
        b"ab".decode(options.encoding or "ascii", "ignore")
    except (LookupError, TypeError, ValueError):
        raise SettingError(
            f"--encoding {options.encoding} is not known. Try utf-8, cp1251 or shift_jis."
        ) from None


def check_applies(options: FileOptions, kind: str) -> None:
    """Refuse an option that this kind of source has no use for."""
    for name, kinds in APPLIES.items():
        if getattr(options, name) is not None and kind not in kinds:
            remedy = "Leave it out" + (", and filter with --sql." if "skip" in name else ".")
            raise SettingError(f"{_flag(name)} does not apply to {kind} input. {remedy}")


def separator(options: FileOptions) -> str | None:
    """The character that --separator names."""
    text = options.separator
    return None if text is None else SEPARATORS.get(text, str(text))


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
