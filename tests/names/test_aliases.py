import pytest

from swlink.names.aliases import parse_aliases
from swlink.names.demangle import run_demangler
from swlink.names.hints import explain_missing
from swlink.system.errors import SwlinkError

TEXT = "# 模块\nslave_a_ = slave___m_MOD_a\n\nslave_b_=slave_B.in.M  # sw5f90\n"


@pytest.mark.parametrize(
    "content",
    [TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig"), TEXT.strip().encode("gbk")],
    ids=["UTF-8", "CRLF with a BOM", "GBK"],
)
def test_alias_files_as_users_save_them(tmp_path, content):
    (tmp_path / "别 名").write_bytes(content)
    assert parse_aliases([f"@{tmp_path}/别 名", "c=d"]) == {
        "slave_a_": "slave___m_MOD_a",
        "slave_b_": "slave_B.in.M",
        "c": "d",
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TEXT.encode("utf-16"), "save it as UTF-8"),
        (b"a=b\nc d\n", "aliases:2: 'c d' is not HOST=SLAVE"),
        (b"a=b+8\n", "not HOST=SLAVE"),
        (b"a=b\na=c\n", "already an alias of b"),
        (b"\n" * (5 << 20), "larger than the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_alias_files(tmp_path, content, cause):
    (tmp_path / "aliases").write_bytes(content)
    with pytest.raises(SwlinkError, match=cause):
        parse_aliases([f"@{tmp_path}/aliases"])


def test_an_sw5f90_module_procedure_is_suggested():
    (hint,) = explain_missing(["slave_step_"], ["slave_STEP.in.OCEAN"], [], {}, run_demangler)
    assert hint.endswith("--alias slave_step_=slave_STEP.in.OCEAN")
