"""Whatever file it is given, the command reads it rightly or says in one line why not."""

import gzip
import json
import os
import random
from concurrent.futures import ProcessPoolExecutor
from unittest import mock

# The fuzzers call the command in this process: starting Python for each case takes too long.
from cudapool.cli.main import main
from cudapool.errors import CudapoolError
from cudapool.reports.reader import MAX_REPORT_BYTES, parse_report

from . import samples, schema
from .support import SCRIPTS, CommandTest

FUZZ_ROUNDS = int(os.environ.get("TEST_FUZZ_ROUNDS", "1000"))
GOOD = json.dumps(samples.full_report(), indent=1).encode()
ODD_VALUES = (
    *(samples.REMOVED, None, True, 0, -1, 2**64 - 1, 2**64, 0.5, float("nan")),
    *("", "0x", samples.AWKWARD_NAME, [], [None], [[]], {}, {"": None}),
)
USES = (
    ["html", "case.json", "-o", "-"],
    ["diff", "good.json", "case.json"],
    ["merge", "case.json", "good.json"],
    ["export", "case.json"],
    ["export", "case.json", "--format", "perfetto"],
)


def odd_documents():
    document = samples.full_report()
    for path in samples.one_path_of_each_shape(document):
        for value in ODD_VALUES:
            yield samples.changed(document, path, value)


def on_every_core(function, cases):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, cases, chunksize=32))


def meets_schema(document):
    return schema.Draft202012Validator(schema.load()).is_valid(document)


def check_alone(data):
    """In a folder of its own."""
    case = Fuzz()
    case.setUp()
    try:
        return case.check(data)
    finally:
        case.doCleanups()


def is_read(data):
    try:
        parse_report(data)
    except CudapoolError:
        return False
    return True


class BadReports(CommandTest):
    def assert_every_use_refuses(self, cause):
        self.write("good.json", GOOD)
        for use in USES:
            with self.subTest(use=use, cause=cause):
                self.assert_refused(self.cudapool(*use), f"case.json: {cause}")

    def assert_content_refused(self, content, cause):
        self.assert_refused(self.cudapool("export", self.write("case.json", content)), cause)

    def test_missing(self):
        self.assert_every_use_refuses("No such file")

    def test_truncated(self):
        self.write("case.json", GOOD[: len(GOOD) // 2])
        self.assert_every_use_refuses("cut short or damaged at line")

    def test_newer(self):
        self.write("case.json", {"schema": 2})
        self.assert_every_use_refuses("written by a newer cudapool (schema 2; this reads 1)")

    def test_foreign(self):
        for content, cause in (
            (b"", "the file is empty"),
            (b"cudapool: ./app (pid 1): no leaks\n", "not a JSON report"),
            (b"\x7fELF\x02\x01\xff\x00", "not a JSON report"),
            ({"traceEvents": []}, "not a cudapool report"),
            ([1], "not a cudapool report"),
            ({"schema": True}, "not a cudapool report"),
            ({"schema": 1}, "memory is missing"),
            (gzip.compress(GOOD), "compressed with gzip"),
            (GOOD + GOOD, "more text follows the report"),
        ):
            with self.subTest(cause):
                self.assert_content_refused(content, cause)

    def test_oversized(self):
        with open(self.folder / "case.json", "wb") as stream:
            stream.truncate(MAX_REPORT_BYTES + 1)
        self.assert_refused(self.cudapool("export", "case.json"), "too large for a report")
        self.assert_refused(self.cudapool("export", "/dev/zero"), "too large for a report")
        self.assert_content_refused(b"[" * 1_000_000, "nested too deeply")
        self.assert_content_refused(b'{"schema": ' + b"1" * 1_000_000 + b"}", "too long")

    def test_wrong_type_is_located(self):
        for path, value, cause in (
            (("leaks", 1, "bytes"), "12", "leaks[1].bytes is not a whole number"),
            (("leaks", 0, "bytes"), -1, "leaks[0].bytes is not a whole number"),
            (("peak", 0, "stack", 1, "file"), 3, "peak[0].stack[1].file is not a string"),
            (("pools", 0, "slabs", 0, "used", 0), [1], "used[0] does not hold 2 items"),
            (("errors", 0, "address"), "here", "errors[0].address is not a 64-bit address"),
        ):
            with self.subTest(cause):
                document = samples.changed(samples.full_report(), path, value)
                self.assert_content_refused(document, cause)

    def test_file_name_stays_text(self):
        result = self.cudapool("export", os.fsdecode(b"a\x1b[2J\n\xff.json"))
        self.assert_refused(result, "a\\x1b[2J\\x0a\\xff.json: No such file")


class GoodReports(CommandTest):
    def test_encodings_and_line_ends(self):
        document = samples.report([samples.site("gr\u00f6\u00dfe", 64)])
        text = json.dumps(document, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            with self.subTest(encoding):
                self.write("saved.json", text.encode(encoding))
                self.assertIn(
                    ";gr\u00f6\u00dfe (app.cu:10) 64\n",
                    self.output("export", "saved.json", "--sites", "leaks"),
                )

    def test_raw_bytes_in_a_name_are_spelled_out(self):
        self.write("raw.json", GOOD.replace(b'"assemble"', b'"a\xff\xfe"'))
        self.assertIn(";a\\xff\\xfe (app.cu:140) ", self.output("export", "raw.json"))

    def test_whole_numbers_with_a_point(self):
        rewritten = json.dumps(json.loads(GOOD, parse_int=float)).encode()
        self.assertEqual(repr(parse_report(rewritten)), repr(parse_report(GOOD)))

    def test_unknown_keys_are_ignored(self):
        document = {**samples.full_report(), "later": [1.5]}
        document["leaks"][0]["stack"][0]["later"] = {}
        self.assertEqual(parse_report(json.dumps(document).encode()), parse_report(GOOD))

    def test_totals_are_derived_when_left_out(self):
        document = samples.full_report()
        core = {key: document[key] for key in ("schema", "memory", "pools", "leaks", "peak")}
        self.write("core.json", {**core, "errors": []})
        text = self.output("diff", "core.json", "core.json")
        self.assert_row(text, "Leaked", "3.00 MiB", "3.00 MiB", "0")
        self.assert_row(text, "GPU peak", "100 MiB", "100 MiB", "0")

    def test_size_limit_is_the_most_that_the_library_writes(self):
        header = (SCRIPTS.parent / "report" / "json.h").read_text()
        self.assertIn(f"JSON_MAX_BYTES = {MAX_REPORT_BYTES >> 20} << 20", header)

    def test_read_from_a_pipe(self):
        self.assertIn("assemble", self.output("export", "/dev/stdin", input=GOOD.decode()))

    def test_names_stay_text_in_the_terminal(self):
        self.write("good.json", GOOD)
        self.write("case.json", samples.awkward_report())
        for use in USES[1:4]:
            with self.subTest(use):
                text = self.cudapool(*use).stdout
                self.assertIn("\\x1b[2J\\x9b\\x07\\x0d\\x0a\\x00\\u202e", text)
                self.assertTrue(text.replace("\n", "").isprintable())

    def test_terminal_that_takes_only_ascii(self):
        self.write("case.json", samples.report([samples.site("gr\u00f6\u00dfe", 64)]))
        ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
        self.assertIn("gr\\xf6\\xdfe", self.output("merge", "case.json", env=ascii_only))


@schema.needs_jsonschema
class Schema(CommandTest):
    def test_is_a_valid_schema_that_the_sample_meets(self):
        schema.Draft202012Validator.check_schema(schema.load())
        self.assertEqual(schema.violations(samples.full_report()), [])

    def test_allows_keys_added_later(self):
        validator = schema.Draft202012Validator(schema.load())
        self.assertTrue(validator.is_valid({**samples.full_report(), "later": 1}))

    def test_rules_out_all_that_the_command_refuses(self):
        refused = [each for each in odd_documents() if not is_read(json.dumps(each).encode())]
        self.assertGreater(len(refused), 1000)
        chosen = random.Random(1).sample(refused, min(FUZZ_ROUNDS, len(refused)))
        for document, is_valid in zip(chosen, on_every_core(meets_schema, chosen)):
            self.assertFalse(is_valid, document)


class Fuzz(CommandTest):
    def setUp(self):
        super().setUp()
        self.write("good.json", GOOD)

    def call(self, use):
        """The status, standard output and standard error."""
        arguments = [str(self.folder / each) if ".json" in each else each for each in use]
        written = {1: b"", 2: b""}

        def write(descriptor, data):
            written[descriptor] += data
            return len(data)

        with mock.patch("os.write", write):
            return main(arguments), written[1].decode(), written[2].decode()

    def check(self, data):
        """Returns whether the report was read."""
        self.write("case.json", data)
        accepted = is_read(data)
        for use in USES if accepted else USES[:1]:
            status, text, complaint = self.call(use)
            if accepted:
                self.assertIn((status, complaint), ((0, ""), (1, "")), data)
            else:
                self.assertEqual(status, 2, data)
                self.assertRegex(complaint, r"\Acudapool: [^\n]+\n\Z")
            self.assertTrue((text + complaint).replace("\n", "").isprintable(), data)
        return accepted

    def test_every_truncation_is_refused(self):
        self.assertEqual([end for end in range(len(GOOD)) if is_read(GOOD[:end])], [])

    def test_every_key_with_every_odd_value(self):
        cases = [json.dumps(each).encode() for each in odd_documents()]
        self.assertEqual(set(on_every_core(check_alone, cases)), {True, False})

    def test_damaged_bytes(self):
        chance = random.Random(1)
        outcomes = set()
        for _ in range(FUZZ_ROUNDS):
            data = bytearray(GOOD)
            for _ in range(chance.randint(1, 3)):
                at, source = chance.randrange(len(data)), chance.randrange(len(data))
                patch = chance.choice((b"", chance.randbytes(2), data[source : source + 20]))
                data[at : at + chance.randrange(8)] = patch
            outcomes.add(self.check(bytes(data)))
        self.assertEqual(outcomes, {True, False})
