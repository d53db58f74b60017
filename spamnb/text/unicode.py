"""Words outside ASCII: undo disguises, and cut scripts that have no spaces into pairs."""

import unicodedata

import regex

_ALPHABET = r"[\p{Latin}\p{Cyrillic}\p{Greek}]"
_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}+")
# Joiners are ordinary spelling in Persian and Indic scripts, and in emoji.
_HIDDEN_BREAK = regex.compile(rf"(?<={_ALPHABET})\p{{Default_Ignorable_Code_Point}}++{_ALPHABET}")
_STYLED = regex.compile("[\uff21-\uff3a\uff41-\uff5a\u24b6-\u24e9\U0001d400-\U0001d7cb]")
# NFKC leaves these alone. One by itself is phonetics, or an emoji.
_ORNATE_NAME = regex.compile(
    r"(?:LATIN LETTER SMALL CAPITAL"
    r"|(?:NEGATIVE )?(?:CIRCLED|SQUARED|PARENTHESIZED) LATIN \w+ LETTER) (\w)"
)
_ORNATE_BLOCKS = (
    (0x250, 0x2AF),
    (0x1D00, 0x1D2B),
    (0x249C, 0x24B5),
    (0xA730, 0xA7AF),
    (0x1F110, 0x1F189),
)


def _ornate_letters() -> dict[int, str]:
    """Map the code of each small capital or enclosed letter to its plain letter."""
    letters = {}
    for first, last in _ORNATE_BLOCKS:
        for code in range(first, last + 1):
            if name := _ORNATE_NAME.fullmatch(unicodedata.name(chr(code), "")):
                letters[code] = name[1].lower()
    return letters


_ORNATE = _ornate_letters()
_ORNATE |= {ord("ǫ"): "q", ord("ғ"): "f"}  # which stand in for small capitals that fonts lack
_ORNATE_LETTER = f"[{''.join(map(chr, _ORNATE))}]"
_ORNATE_WORD = regex.compile(rf"{_ORNATE_LETTER}(?:[sx]{{0,2}}+{_ORNATE_LETTER})++")
_STRUCK = regex.compile("[\u0332-\u0338]")
# Sorting diacritics into their normal order takes quadratic time, and no language stacks more.
_STACKED_DIACRITICS = regex.compile(r"([\p{M}\uff9e\uff9f]{4})[\p{M}\uff9e\uff9f]++")
_UNSPACED = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]+"
)
_SYMBOL = regex.compile(r"[^\p{L}\p{M}\p{N}\x00-\x7f]")
_CAPITALS = regex.compile(r"[^\P{Changes_When_Casefolded}A-Z]+")
_DIGIT = regex.compile(r"[^\P{Nd}0-9]")
_CYRILLIC_OR_GREEK = regex.compile(r"[\p{Cyrillic}\p{Greek}]")
_DIACRITIC = regex.compile(r"\p{M}")
_LETTERS = regex.compile(r"\p{L}+")

_CYRILLIC = "аеорсухіјѕԁһԛԝӏАВЕКМНОРСТХУІЈЅ"
_AS_LATIN = "aeopcyxijsdhqwlABEKMHOPCTXYIJS"
_GREEK = "οανρικυΑΒΕΖΗΙΚΜΝΟΡΤΥΧ"
_GREEK_AS_LATIN = "oavpikuABEZHIKMNOPTYX"
_TO_LATIN = str.maketrans(_CYRILLIC + _GREEK, _AS_LATIN + _GREEK_AS_LATIN)
_TO_CYRILLIC = str.maketrans("aeopcyxiABEKMHOPCTXI", "аеорсухіАВЕКМНОРСТХІ")


def simplify(text: str) -> tuple[str, list[str]]:
    """Return `text` with spaces between its words and symbols, and the disguises it wore."""
    tricks = []
    if _HIDDEN_BREAK.search(text):
        tricks.append("invisible-character")
    text = _STACKED_DIACRITICS.sub(r"\1", _IGNORABLE.sub("", text))
    unstyled = _STRUCK.sub("", _ORNATE_WORD.sub(lambda word: word[0].translate(_ORNATE), text))
    if unstyled != text or _STYLED.search(text):
        tricks.append("styled-letters")
    text = unicodedata.normalize("NFKC", unstyled).replace("\u2019", "'")
    if _CYRILLIC_OR_GREEK.search(text):
        unmixed = _LETTERS.sub(_in_one_script, text)
        if unmixed != text:
            tricks.append("look-alike-letters")
            text = unmixed
    text = _DIGIT.sub(lambda digit: str(unicodedata.decimal(digit[0], 0)), text)
    text = _SYMBOL.sub(r" \g<0> ", _UNSPACED.sub(_pairs, text))
    return _CAPITALS.sub(lambda run: run[0].casefold(), text), tricks


def as_latin(word: str) -> str:
    """Respell a decomposed word in the Latin letters that it looks like, without accents."""
    return _DIACRITIC.sub("", word.translate(_TO_LATIN))


def _in_one_script(match: regex.Match[str]) -> str:
    """Respell a word that mixes look-alike letters as all Latin or all Cyrillic, if it can be."""
    word = match[0]
    latin_letters = len(word.encode("ascii", "ignore"))
    if latin_letters in (0, len(word)):
        return word
    as_latin = word.translate(_TO_LATIN)
    as_cyrillic = word.translate(_TO_CYRILLIC)
    can_be_latin = not _CYRILLIC_OR_GREEK.search(as_latin)
    if can_be_latin and (2 * latin_letters >= len(word) or as_cyrillic == word):
        return as_latin
    can_be_cyrillic = not as_cyrillic.encode("ascii", "ignore")
    if can_be_cyrillic:
        return as_cyrillic
    return as_latin if can_be_latin else word


def _pairs(match: regex.Match[str]) -> str:
    """Cut a run of characters into overlapping pairs. A lone character stays whole."""
    run = match[0]
    pairs = " ".join(map(str.__add__, run, run[1:]))
    return f" {pairs or run} "
