"""Numbers as people read them."""


def size(amount: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if amount < 1024:
            return f"{_three_digits(amount)} {unit}"
        amount /= 1024
    return f"{_three_digits(amount)} TiB"


def duration(seconds: float) -> str:
    if not 0 < seconds < 1:
        return f"{_three_digits(seconds)} s"
    if seconds < 1e-3:
        return f"{_three_digits(seconds * 1e6)} \u00b5s"
    return f"{_three_digits(seconds * 1e3)} ms"


def count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'' if number == 1 else 's'}"


def roughly(number: float) -> str:
    for unit, least in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= least:
            return f"{_three_digits(number / least)} {unit}"
    return _three_digits(number)


def _three_digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
