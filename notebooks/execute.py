"""Executes notebooks, by default all of them, and fails at the first error."""

import argparse
import base64
import io
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from PIL import Image
from traitlets.config import Config


def execute(path: Path) -> nbformat.NotebookNode:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        private = Config(KernelManager=Config(transport="ipc", ip=f"{folder}/kernel"))
        client = NotebookClient(
            notebook, config=private, timeout=900, record_timing=False, coalesce_streams=True
        )
        return client.execute(cwd=folder)


def with_palette(png: str) -> str:
    """The picture in 256 colours, which takes a third of the room."""
    picture, file = Image.open(io.BytesIO(base64.b64decode(png))), io.BytesIO()
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        file, "png", optimize=True
    )
    return base64.b64encode(file.getvalue()).decode()


def store(notebook: nbformat.NotebookNode, path: Path) -> None:
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # Progress bars and warnings describe one machine, and may hold its paths.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
            for output in cell.outputs:
                if "image/png" in output.get("data", {}):
                    output.data["image/png"] = with_palette(output.data["image/png"])
    notebook.metadata.language_info = {"name": "python"}
    nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path)
    parser.add_argument("--write", action="store_true", help="store the new outputs")
    options = parser.parse_args()
    for path in options.notebooks or sorted(Path(__file__).parent.glob("*.ipynb")):
        began = time.perf_counter()
        notebook = execute(path)
        for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
            if output.get("name") == "stderr" and "Warning" in output.text:
                print(output.text)
        if options.write:
            store(notebook, path)
        print(f"{path.name}: {time.perf_counter() - began:.0f} s")


if __name__ == "__main__":
    main()
