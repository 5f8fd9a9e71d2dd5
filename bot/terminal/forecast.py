"""A forecast as text."""

from bot.terminal.printer import Printer, Styled
from bot.terminal.report import show_remedy
from diagnosis import Forecast, Verdict, WorkloadForecast, spelled
from diagnosis.wording import count, listing

_MARKS: dict[Verdict, Styled] = {
    Verdict.STUCK: ("✖ ", "bold red"),
    Verdict.MAY_STICK: ("✖ ", "bold yellow"),
    Verdict.UNKNOWN: ("? ", "bold yellow"),
    Verdict.FITS: ("✔ ", "bold green"),
}
# With more, those that simply fit get one line together.
_MOST_LISTED = 12


def show_forecast(forecast: Forecast) -> None:
    printer = Printer()
    printer.paragraph(forecast.summary, lead=_MARKS[forecast.verdict], style="bold")
    for warning in forecast.warnings:
        printer.paragraph(f"Warning: {warning}", style="yellow")
    plain = [each for each in forecast.workloads if not each.is_notable]
    offered: set[str] = set()
    for each in forecast.workloads:
        if each.is_notable:
            printer.line()
            _show_workload(printer, each, offered)
    if plain:
        printer.line()
    if len(plain) > _MOST_LISTED:
        names = listing((spelled(each.subject) for each in plain), _MOST_LISTED)
        printer.paragraph(
            f"{count(len(plain), 'workload')} fit: {names}.", lead=_MARKS[Verdict.FITS]
        )
        return
    for each in plain:
        printer.paragraph(f"{spelled(each.subject)}: {each.summary}", lead=_MARKS[Verdict.FITS])


def _show_workload(printer: Printer, found: WorkloadForecast, offered: set[str]) -> None:
    place = (f"  {found.place}" if found.place else "", "dim")
    printer.line(
        _MARKS[found.verdict], (spelled(found.subject), "bold"), f": {found.verdict}", place
    )
    printer.paragraph(found.summary, lead="  ")
    for doubt in found.unchecked[1:]:
        printer.paragraph(f"Not checked: {doubt}", lead="  ", style="dim")
    for warning in found.warnings:
        printer.paragraph(f"Warning: {warning}", lead="  ", style="yellow")
    # The nodes that are counted for all the waiting pods must be added only once.
    fixes = [fix for fix in found.fixes if fix.remedy.title not in offered]
    offered.update(fix.remedy.title for fix in fixes if fix.remedy.for_all)
    if fixes:
        printer.line()
    for number, fix in enumerate(fixes, 1):
        show_remedy(printer, number, fix.remedy, [*map(str, fix.fields)])
