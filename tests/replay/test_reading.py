"""Traces as RMM, editors and spreadsheets save them, and damaged ones."""

import csv
import io

from .support import FITS, HEADER, MIB, ReplayTest, allocate, figures, free, replay, row, trace

SAMPLE = trace(
    allocate(0x7F2FAFE00000, 966620),
    allocate(0x7F2FB0000000, 3 * MIB),
    free(0x7F2FAFE00000, 966620),
    allocate(0x7F2FAFE00000, 512),
)
TABLE = list(csv.reader(io.StringIO(SAMPLE)))


def saved(table, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(table)
    return text.getvalue()


class SavedForms(ReplayTest):
    def test_every_form_gives_the_same_figures(self):
        expected = self.figures_of(SAMPLE)
        self.assertEqual(expected["Peak requested"], 966620 + 3 * MIB)
        self.assertEqual(expected["Never freed"], 512 + 3 * MIB)
        forms = {
            "CRLF": SAMPLE.replace("\n", "\r\n"),
            "CR": SAMPLE.replace("\n", "\r"),
            "no last newline": SAMPLE.rstrip(),
            "BOM": SAMPLE.encode("utf-8-sig"),
            "UTF-16": SAMPLE.encode("utf-16"),
            "quotes": saved(TABLE, quoting=csv.QUOTE_ALL),
            "semicolons": saved(TABLE, delimiter=";").replace(".", ","),
            "tabs": saved(TABLE, delimiter="\t"),
            "spaces": SAMPLE.replace(",", " , "),
            "upper case": SAMPLE.upper(),
            "reordered": saved(cells[::-1] for cells in TABLE),
            "no thread column": saved(cells[1:] for cells in TABLE),
            "three columns": saved(cells[2:5] for cells in TABLE),
            "index column": saved([number or "", *cells] for number, cells in enumerate(TABLE)),
            "notes": saved(['say "a,b"', *cells] for cells in TABLE),
            "empty columns": SAMPLE.replace("\n", ",,\n"),
            "empty rows": SAMPLE.replace("\n", "\n\n,,,,,\n"),
            "title": "sep=,\n# Run 7, before the fix\n\n" + SAMPLE,
            "floats": SAMPLE.replace(",0x0\n", ".0,0x0\n"),
            "decimal pointers": SAMPLE.replace("0x7f2fb0000000", str(0x7F2FB0000000)),
            "error in an unused cell": SAMPLE.replace("1137", "#N/A"),
        }
        for name, content in forms.items():
            with self.subTest(name):
                self.assertEqual(self.figures_of(content), expected)

    def test_rmms_null_pointers_and_empty_blocks_are_skipped(self):
        empty = [act(null, 0) for null in ("(nil)", "0x0", "0") for act in (allocate, free)]
        found = self.figures_of(trace(*empty, free("(nil)", 256), allocate(0x1000, 256)))
        self.assertEqual((found["Empty rows"], found["Hit rate"]), (7, (0, 1)))

    def test_a_header_alone_is_a_program_that_allocated_nothing(self):
        self.assertRegex(replay(HEADER).stdout, r"\A0 allocations succeeded")

    def test_deallocate_is_a_free(self):
        trace = "Action,Pointer,Size\nallocate,0x10,512\n{},0x10,512\n"
        self.assertEqual(*(replay(trace.format(word)).stdout for word in ("free", "deallocate")))


class Damage(ReplayTest):
    def test_the_layout_of_early_rmm_is_named(self):
        log = "Event Type,Device ID,Address,Stream,Size (bytes)\nFree,0,0x7e00,0,512\n"
        self.assertIn("early RMM", replay(log).stderr)

    def test_a_damaged_row_is_named_by_its_line(self):
        for damaged, cause in [
            ("1137,08:45:00.4,allocate,0x7f2f,96", "it has 5 fields, and the header has 6"),
            (allocate(0x10, "1,024"), "it has 7 fields, and the header has 6"),
            (allocate(0x10, '"1,024"'), 'Size is "1,024"; expected bytes in plain digits'),
            (allocate(0x10, "1.000"), 'Size is "1.000"'),
            (allocate(0x10, "1.07E+09"), 'Size is "1.07E+09"'),
            (allocate(0x10, -1), 'Size is "-1"'),
            (allocate(0x10, ""), 'Size is ""'),
            (allocate(0x10, 2**64), f'Size is "{2**64}"'),
            (allocate(0x10, 2**60), f'Size is "{2**60}"; expected a size that a GPU'),
            (allocate(2**64, 1), 'Pointer is "0x10000000000000000"'),
            (allocate("0x", 1), 'Pointer is "0x"'),
            (allocate("0x7g", 1), 'Pointer is "0x7g"'),
            (allocate("z" * 99, 1), f'Pointer is "{"z" * 40}..."'),
            (row("\x1b[31mfree", 0x10, 1), r'Action is "\x1b[31mfree"; expected allocate'),
            (allocate('"0x10', 1), "a quote is not closed"),
            (allocate("0x1\0", 1), "it is not text"),
            ("x" * 5000, "it is too long"),
            ("x," * 100, "it has too many fields"),
            (HEADER, "a second header"),
        ]:
            with self.subTest(cause):
                self.assert_refused(replay(SAMPLE + "\n" + damaged), f"line 7: {cause}")

    def test_a_file_that_is_no_trace(self):
        for content, cause in [
            ("", "it is empty"),
            ('{"schema": 1}\n' * 100, "no header found"),
            (SAMPLE.removeprefix(HEADER), "line 1: an event comes before any header"),
            (SAMPLE.replace("Size", "KiB"), "line 1: the header has no column named Size"),
            (SAMPLE.replace("Stream", "Size"), "line 1: the header has two columns named Size"),
            (b"\x1f\x8b\x08\0\0\0", "line 1: it is not text"),
        ]:
            with self.subTest(cause):
                self.assert_refused(replay(content), f"standard input: {cause}")

    def test_rows_that_contradict_earlier_ones_get_a_warning(self):
        for odd, warning, left in [
            (free(0x20, 64), "a free of a pointer that is not live", 1000),
            (allocate(0x10, 64), "a live pointer is allocated again", 64),
            (free(0x10, 100), "a free's size is not its block's", 0),
            (allocate("(nil)", 64), "an allocation that gave a null pointer", 1000),
        ]:
            with self.subTest(warning):
                result = replay(trace(allocate(0x10, 1000), odd))
                self.assertIn(f"warning: line 3: {warning}", result.stderr)
                self.assertEqual(result.returncode, FITS)
                self.assertEqual(figures(result.stdout)["Never freed"], left)
