"""MkDocs hooks: notebooks become pages, maths becomes MathML, and linked sources are copied."""

import html
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from latex2mathml.converter import convert
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).parents[1]
OUTWARD_LINK = re.compile(r"\]\(\.\./(?!docs/)([^)#]+)")
MATHS = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for notebook in sorted(ROOT.glob("notebooks/*.ipynb")):
        text = "\n\n".join(_paragraphs(json.loads(notebook.read_text(encoding="utf-8"))))
        files.append(File.generated(config, f"notebooks/{notebook.stem}.md", content=text))
    # A page's links are written for the repository. The site keeps such files at the same path.
    linked = {
        path
        for page in files.documentation_pages()
        for path in OUTWARD_LINK.findall(page.content_string)
        if (ROOT / path).is_file() and not path.endswith((".ipynb", ".md"))
    }
    for path in sorted(linked):
        files.append(File.generated(config, path, abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown: str, page: Page, **_: Any) -> str:
    if not page.file.src_uri.startswith("notebooks/"):
        markdown = OUTWARD_LINK.sub(r"](\1", markdown)
    return markdown.replace("](../docs/", "](../").replace(".ipynb)", ".md)")


def on_page_content(content: str, **_: Any) -> str:
    """Browsers draw MathML themselves, so the manual needs no script from elsewhere."""

    def mathml(match: re.Match[str]) -> str:
        latex = html.unescape(match[2]).replace(r"\arg", r"\operatorname{arg}")
        return convert(latex, display="block" if match[1] == "div" else "inline")

    return MATHS.sub(mathml, content)


def _paragraphs(notebook: dict[str, Any]) -> Iterator[str]:
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        yield f"```python\n{source}\n```" if cell["cell_type"] == "code" else source
        for output in cell.get("outputs", ()):
            data = output.get("data") or {"text/plain": output["text"]}
            if "image/png" in data:
                yield f"![Figure](data:image/png;base64,{data['image/png'].strip()})"
            else:
                yield f"```text\n{''.join(data['text/plain']).rstrip()}\n```"
