"""The options of the commands that start for each message.

By hand: importing click takes about four times Python's own start, and it exits 2 on a mistake.
"""


def parse(
    arguments: list[str], names: tuple[str, ...], flags: tuple[str, ...] = ()
) -> tuple[dict[str, str], str | None]:
    """Return the options and the first mistake, past which it reads on."""
    options = {}
    problem = None
    words = arguments[::-1]
    while words:
        word = words.pop()
        name, equals, value = word.removeprefix("--").partition("=")
        if word.startswith("--") and word[2:] in flags:
            options[name] = ""
        elif not word.startswith("--") or name not in names:
            shown = "URL" if "://" in word else word
            problem = problem or f"unexpected {shown} (mail comes on stdin)"
        elif equals:
            options[name] = value
        elif words and not words[-1].startswith("--"):
            options[name] = words.pop()
        else:
            problem = problem or f"{word} needs a value"
    return options, problem
