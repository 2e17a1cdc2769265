import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from specloop.core.common.tables import read_table
from specloop.schemas.errors import InputError

ROWS = [[400.5, 0.25], [401.0, -1.5e-3], [1402.0, 3.0]]


@given(
    marks=st.sampled_from(
        [(",", "."), (";", ","), (";", "."), ("\t", ","), (" ", ","), ("  ", "."), ("|", ".")]
    ),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    above=st.sampled_from(["", "\ufeff", "Run 7, in ethanol\n\n", "# a note\n"]),
    gap=st.booleans(),
    quote=st.sampled_from(["", '"']),
)
def test_any_way_of_saving_gives_the_same_table(tmp_path_factory, marks, ending, above, gap, quote):
    separator, decimal = marks
    lines = [f"Wavelength (nm){separator}Abs"]
    for row in ROWS:
        lines.append(separator.join(f"{quote}{x}{quote}".replace(".", decimal) for x in row))
        lines += [separator] * gap
    path = tmp_path_factory.mktemp("table") / "a.csv"
    path.write_bytes((above + ending.join(lines)).encode())
    table = read_table(path)
    assert table.names == ("Wavelength (nm)", "Abs")
    np.testing.assert_array_equal(table.values, ROWS)


def test_columns_of_text_and_empty_ones_are_skipped(tmp_path):
    (tmp_path / "a.csv").write_text(",nm,,%T,remark\n,400,,1.5,fine\n,401,,2.5,\n")
    table = read_table(tmp_path / "a.csv")
    assert (table.names, table.values.tolist()) == (("nm", "%T"), [[400, 1.5], [401, 2.5]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("just words\n", "no rows of numbers"),
        ("a,b\n1,2\n3,oops\n5,6\n", "line 3"),
        ("a,b\n1,2\n3,4\n5,n/a\n", "line 4"),
        ("a,b\n#N/A,2\n3,4\n5,6\n", "line 2"),
        ('a,b\n1,2\n3,4\n"1,000.5",6\n', "grouped"),
        ("a;b;c\n16 000,5;2;3\n17 000,5;4;5\n", "grouped"),
        ("a,b\n1,2\n3,4\nn/a,6\n", "line 4"),
        ("a,b\n1,2\n3\n5,6\n", "line 3"),
        ("a;b\n1,250;2\n1,500;3\n", "decimals or thousands"),
    ],
)
def test_a_fault_is_named(tmp_path, text, cause):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / "a.csv")
