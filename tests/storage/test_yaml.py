import pytest

from bayesmap import InputError
from bayesmap.storage import yaml
from bayesmap.storage.yaml import read_yaml


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "file.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_yaml(path)

    return read


def test_scalars_stay_as_they_were_typed(read):
    document = read("a: [no, 010, 1e-3, 1.10, 2020-01-01, ~, null, 'null', true, False, '']")
    expected = ["no", "010", "1e-3", "1.10", "2020-01-01", None, None, "null", True, False, ""]
    assert document.value == {"a": expected}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_byte_order_marks_and_line_ends(read, encoding, newline):
    document = read(
        "---\n# note\n\na:\n  - forêt\n  - 森林\n".replace("\n", newline).encode(encoding)
    )
    assert document.value == {"a": ["forêt", "森林"]}
    assert "line 6" in document.where(("a", 1))


def test_aliases_and_merges(read):
    document = read("a: &x {p: 1, q: 2}\nb: {<<: *x, q: 3}\nc: *x")
    assert document.value["b"] == {"p": "1", "q": "3"}
    assert document.value["c"] == document.value["a"]


def test_an_error_is_placed_at_as_much_of_its_key_as_the_file_holds(read):
    document = read("Classes:\n  - name: a\n  - name: b\n    mean: [1]\n")
    with pytest.raises(InputError) as caught, document.located():
        raise InputError("Wrong.", ("classes", 1, "components", 0, "mean"))
    assert str(caught.value).endswith("file.yaml, line 4, classes[1].mean: Wrong.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\ncolor: #1b7837\n", r'line 2: .*quotes: "#1b7837"'),
        ("a:\n  - {name: x, color: #1b7837, prior: 1}\n  - {name: y}\n", r'line 2: .*"#1b7837"'),
        ("a: {color: #1b7837,\n  }\n", r'line 1: .*"#1b7837"'),
        ("a: 1\nscenes: *.tif\n", r'line 2: .*quotes: "\*.tif"'),
        ("scenes: [a.tif, *.tif]\n", r'line 1: .*quotes: "\*.tif"'),
        ("scenes: *tif\n", r"line 1: .*quotes"),
        ("a: 1\noutput: {name}.tif\n", r'line 2: .*quotes: "{name}.tif"'),
        ("a:\xa01\nb: 2\n", r"line 1: .*no-break space"),
        ("```yaml\na: 1\n```", r"line 1: .*Markdown"),
        ("a:\n\tb: 1\n", r"line 2: .*tab"),
        ('a: "C:\\data\\x.tif"\n', r"line 1: .*single quotes"),
        ("a: 1\nb: 2\nA: 3\n", r"line 3: 'A' was already given on line 1"),
        ("a: [1, 2\nb: 3\n", r"line 2: .*opened on line 1"),
        ("a: 1\n---\na: 2\n", r"line 3: A second document"),
        ("a: !!python/object/apply:os.getcwd []\n", r"line 1: Tags are not supported"),
        ("a: &x [*x]\n", r"line 1: No complete anchor"),
        ("{[a]: 1}", r"line 1: A key must be plain text"),
        ("a: 1\nb: forêt\n".encode("cp1252"), r"line 2: .*save it as UTF-8"),
        ("a: [1,\n".encode("utf-16"), r"not valid YAML"),
    ],
)
def test_mistakes_are_named_by_line(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def chain(link, count):
    return "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} {link(n)}\n" for n in range(count))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" * 1_000_000, "nesting"),
        (chain(lambda n: f"[*a{n}]", 400), "nesting"),
        (chain(lambda n: f"[{f'*a{n},' * 9}]", 12), "150,000 values"),
        ("a: &a " + "x" * 9000 + "\nb: [" + "*a," * 10_000 + "]", "150,000 values"),
        ("? " + "x" * 10_001, "10,000 characters"),
        ("[" + "1," * yaml.MAX_VALUES + "]", "150,000 values"),
        ("#" * (yaml.MAX_BYTES + 1), "4 MiB"),
    ],
    ids=["depth", "alias depth", "alias bomb", "aliased text", "text", "values", "bytes"],
)
def test_limits(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_missing_file_or_a_folder_is_named(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(InputError, match=f"Cannot read {path}"):
            read_yaml(path)
