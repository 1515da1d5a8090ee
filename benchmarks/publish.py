"""The figures in `docs/performance.md`."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import report
from benchmarks.harness import Result
from benchmarks.record import Record

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_START, _END = "<!-- figures -->", "<!-- /figures -->"
_CHART = "images/performance.png"
_KEY = (
    "A cell gives the median, then ± half the distance between the quartiles if it had several rounds. In "
    "brackets is its time as a multiple of the first column's, in bold where it is the faster of the two."
)


def _cell(result: Result, name: str, unit: str) -> str:
    """Return a figure for a table that is headed by `unit`. A count in another unit names its own."""
    if name not in result.seconds:
        return ""
    median, (low, high) = result.medians[name], result.quartiles(name)
    first, text = next(iter(result.seconds)), report.rounded(result.unit[0] * median)
    if result.counts:
        return text if result.unit[1] == unit else f"{text} {result.unit[1]}"
    if len(result.seconds[name]) > 1:
        text += f" ±{(high - low) / 2 / median:.0%}"
    relative = median / result.medians[first]
    if name == first:
        return text
    return f"{text} (**{relative:.2f}x**)" if relative < 1 else f"{text} ({relative:.2f}x)"


def _sections(record: Record) -> Iterator[str]:
    for section in dict.fromkeys(result.section for result in record.results):
        results = [result for result in record.results if result.section == section]
        names = list(dict.fromkeys(name for result in results for name in result.seconds))
        unit = results[0].unit[1]
        rows = [[result.title, *(_cell(result, name, unit) for name in names)] for result in results]
        yield from (f"### {section.title}", section.note)
        yield report.markdown([unit, *names], rows)
        yield " ".join(dict.fromkeys(note for result in results for note in report.notes(result)))


def figures(record: Record, *, targets: bool = True) -> str:
    """Return a run as Markdown: its setup, the project's own targets if wanted, and a table per section."""
    heading = f"## Measured on {'the CPU' if record.setup['Device'] == 'cpu' else record.setup['Device']}"
    verdicts = report.targets(record.results) if targets else ""
    parts = [heading, report.listing(record.setup), verdicts, _KEY, *_sections(record)]
    return "\n\n".join(filter(None, parts))


def publish(records: Sequence[Record], page: Path = PAGE) -> None:
    """Replace what lies between the page's markers, and draw its chart."""
    from benchmarks.chart import draw

    if any(record.quick for record in records):
        raise SystemExit("A --quick run is too short to publish. Measure without --quick.")
    before, start, rest = page.read_text(encoding="utf-8").partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        raise SystemExit(f"'{page}' needs the lines {_START} and {_END}, in this order, around its figures.")
    draw([result for record in records for result in record.results], page.parent / _CHART)
    tables = [figures(record, targets=False) for record in records]
    parts = [start, f"![Time per image, for tvdata and its peers]({_CHART})", *tables, end]
    page.write_text(before + "\n\n".join(parts) + after, encoding="utf-8")
