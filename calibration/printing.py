"""A board as a one-page vector PDF at true scale."""

from rig.calibration.board import Board
from rig.calibration.errors import CalibrationError

PAPER_MM = {"a4": (210.0, 297.0), "letter": (215.9, 279.4), "a3": (297.0, 420.0)}
RULER_MM = 100
_POINTS_PER_MM = 72 / 25.4
# Room for a white border around the board, a ruler, and the edge that printers cannot reach.
_MARGIN_MM = 20


def board_pdf(board: Board, paper: str = "a4") -> bytes:
    width, height = board.size_mm
    page = sorted(PAPER_MM[paper], reverse=width > height)
    left, bottom = (page[0] - width) / 2, (page[1] - height) / 2
    if min(left, bottom) < _MARGIN_MM:
        raise CalibrationError(
            f"the board is {width:g} x {height:g} mm, and {paper} holds "
            f"{page[0] - 2 * _MARGIN_MM:g} x {page[1] - 2 * _MARGIN_MM:g} mm; choose larger paper "
            "or smaller squares"
        )
    boxes = [(left + x, bottom + height - y - side, side, side) for x, y, side in board.ink_mm()]
    # A printer scales the two directions separately, so each has a ruler.
    for mm in range(RULER_MM + 1):
        tick = 3.0 if mm % 10 == 0 else 2.0 if mm % 5 == 0 else 1.2
        boxes += [(25 + mm - 0.1, 10, 0.2, tick), (10, 25 + mm - 0.1, tick, 0.2)]
    labels: list[tuple[float, float, str]] = [
        (25, page[1] - 11, f"{board}    Print at 100%. Each ruler must be {RULER_MM} mm.")
    ]
    for mm in range(0, RULER_MM + 1, 50):
        labels += [(24 + mm, 6.8, str(mm)), (4.5, 24 + mm, str(mm))]
    drawing = [
        f"{_POINTS_PER_MM:.8f} 0 0 {_POINTS_PER_MM:.8f} 0 0 cm",
        *("{:.4f} {:.4f} {:.4f} {:.4f} re".format(*box) for box in boxes),
        "f",  # one fill for all, so that no seam shows between a marker's cells
        *(f"BT /F 3 Tf {x:.2f} {y:.2f} Td ({text}) Tj ET" for x, y, text in labels),
    ]
    return _document(page[0] * _POINTS_PER_MM, page[1] * _POINTS_PER_MM, "\n".join(drawing))


def _document(width_pt: float, height_pt: float, drawing: str) -> bytes:
    objects = [
        "<< /Type /Catalog /Pages 2 0 R /ViewerPreferences << /PrintScaling /None >> >>",
        "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
        f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 {width_pt:.3f} {height_pt:.3f}] "
        "/Contents 4 0 R /Resources << /Font << /F 5 0 R >> >> >>",
        f"<< /Length {len(drawing)} >>\nstream\n{drawing}\nendstream",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>",
    ]
    body, index = "%PDF-1.6\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, text in enumerate(objects, 1):
        index += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{text}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(body)}\n"
    return f"{body}{index}{trailer}%%EOF\n".encode("ascii")
