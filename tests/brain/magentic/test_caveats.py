import pytest

from brain.magentic.caveats import caveats_in


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Done.\nCaveat: untested\r\ncaveat: stale", ["untested", "stale"]),
        ("Done. Caveat: only on Linux.", ["only on Linux."]),
        ("- **Caveat:** untested\n- All else passes", ["untested"]),
        ("**Caveat**: prices are\nfrom May\n\nThat is all.", ["prices are from May"]),
        ("## Caveats\n\n- one\n  and more\n2. two\n\nNext:\n- not one", ["one and more", "two"]),
        ("Caveats:\nThe disk is old.", ["The disk is old."]),
        ("Caveats: none.", []),
        ("It comes without caveats or doubts.\n- a list", []),
    ],
)
def test_caveats_are_found_as_models_write_them(text, found):
    assert caveats_in(text) == found
