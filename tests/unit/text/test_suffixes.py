"""The part of the public suffix list that is loaded gives the answers of the whole."""

from pathlib import Path

from publicsuffixlist import PSLFILE, PublicSuffixList

from spamnb.text import suffixes


def test_hosts_under_every_rule_are_cut_as_the_whole_list_cuts_them():
    whole = PublicSuffixList()
    lines = Path(PSLFILE).read_text(encoding="utf-8").splitlines()
    rules = [line.lstrip("!*.") for line in lines if line and not line.startswith("//")]
    rules += [rule.encode("idna").decode() for rule in rules if not rule.isascii()]
    odd = ["", ".", "a..com", "A.CO.UK.", "a.unlisted", "a.xn--", "a.com\n", "a.\ud800", "1.2.3.4"]
    for host in [*odd, *(f"a.b.{rule}" for rule in rules)]:
        assert suffixes.registrable_domain(host) == whole.privatesuffix(host)
        is_known = bool(whole.publicsuffix(host, accept_unknown=False))
        assert suffixes.has_known_suffix(host) == is_known
