"""Rewrite the parameter tables in the docs from the declarations.

python -m tools.parameter_reference
"""

from pathlib import Path

from uav_detect.pipelines.parameter_files import NODES, get_parameter_type

PAGE = Path(__file__).parents[1] / "docs" / "topics-and-parameters.md"
MARKER = "<!-- From here on, `python -m tools.parameter_reference` writes this page. -->\n"


def format_row(name, declaration):
    default = declaration.default
    default_text = str(default).lower() if isinstance(default, bool) else default
    limits = " to ".join(f"{limit:.10g}" for limit in declaration.limits or ())
    allowed = f"{limits or ', '.join(declaration.choices)} {declaration.unit}".strip()
    meaning = declaration.description.replace("|", r"\|").replace("<", "&lt;")
    default_cell = "empty" if default_text == "" else f"`{default_text}`"
    return f"| `{name}` | {default_cell} | {allowed} | {meaning} |\n"


def render_page():
    text = PAGE.read_text(encoding="utf-8").partition(MARKER)[0] + MARKER
    for node in NODES:
        text += f"\n### {node}\n\n| Name | Default | Range | Meaning |\n| --- | --- | --- | --- |\n"
        text += "".join(
            format_row(*item) for item in get_parameter_type(node).get_declarations().items()
        )
    return text


if __name__ == "__main__":
    PAGE.write_text(render_page(), encoding="utf-8")
