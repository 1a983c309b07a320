"""Cells in the evidence, which need the template `code`."""

import zipfile

from warm_server import warm_server  # noqa: F401

PLOT = "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9]); plt.show(); '<i>42</i>'"


def test_the_report_has_cells_with_their_results_and_pictures(warm_server, tmp_path):  # noqa: F811
    with warm_server.client.sandboxes.create("code") as sandbox:
        sandbox.run_code(PLOT, collect_images=True)
        sandbox.run_code("raise KeyError('<b>')")
    with zipfile.ZipFile(sandbox.evidence(tmp_path / "evidence.zip")) as archive:
        report = archive.read("report.html").decode()
    cells = report.partition('<section id="cells">')[2].partition("</section>")[0]
    assert "<span>&#x27;&lt;i&gt;42&lt;/i&gt;&#x27;</span>" in cells
    assert "KeyError: &#x27;&lt;b&gt;&#x27;" in cells
    assert report.count('<img src="data:image/png;base64,') == 1
