"""Short, plain help: the purpose, an example, and the options in groups."""

from typing import Any, Dict, List, Tuple

from typer.core import TyperCommand, TyperGroup, TyperOption


class Command(TyperCommand):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _introduce(self, ctx, formatter)
        groups: Dict[str, List[Tuple[str, str]]] = {}
        for option in self.params:
            if isinstance(option, TyperOption):
                spelling = ", ".join(option.opts) + (f" {option.metavar}" if option.metavar else "")
                group = getattr(option, "rich_help_panel", None) or "Options"
                groups.setdefault(group, []).append((spelling, option.help or ""))
        for group, rows in groups.items():
            with formatter.section(group):
                formatter.write_dl(rows)


class Group(TyperGroup):
    def format_help(self, ctx: Any, formatter: Any) -> None:
        _introduce(self, ctx, formatter)
        with formatter.section("Commands (`swlink COMMAND -h` lists the options)"):
            formatter.write_dl([(name, it.help or "") for name, it in self.commands.items()])


def _introduce(command: Any, ctx: Any, formatter: Any) -> None:
    formatter.write_usage(ctx.command_path, " ".join(command.collect_usage_pieces(ctx)), "usage: ")
    formatter.write_paragraph()
    formatter.write_text(command.help or "")
    with formatter.section("Example"):
        formatter.write_text(command.epilog or "")
