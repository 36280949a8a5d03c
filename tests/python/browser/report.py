"""Opens a report at a laptop's and a phone's width, and prints what it shows as JSON.

Usage: report.py FILE NAME
"""

import json
import sys
from pathlib import Path

from driving import LAPTOP, PHONE, check_fits_its_width, opened, screenshot

# For each row of the first table, the text of its first two cells, and whether they stand side by side within the screen.
ROWS = """[...document.querySelector("table").querySelectorAll("tr:has(td)")].map((row) => {
    const [name, value] = [...row.cells].map((cell) => cell.getBoundingClientRect());
    const isBeside = name.top === value.top && name.right <= value.left && value.right <= innerWidth;
    return [row.cells[0].innerText, row.cells[1].innerText, isBeside];
})"""

with opened(Path(sys.argv[1]).resolve().as_uri()) as page:
    for width, size in (("laptop", LAPTOP), ("phone", PHONE)):
        page.set_viewport_size(size)
        check_fits_its_width(page)
        screenshot(page, f"{sys.argv[2]}-{width}", full_page=True)
    shown = {
        "text": page.locator("body").inner_text(),
        "headings": page.locator("h2").all_inner_texts(),
        "commands": page.locator(".command").all_inner_texts(),
        "figures": [
            " ".join(text.split()) for text in page.locator("svg").all_text_contents()
        ],
        "image_widths": page.evaluate(
            "[...document.images].map((image) => image.naturalWidth)"
        ),
        "rows": page.evaluate(ROWS),
    }
print(json.dumps(shown))
