"""The verdict page: each claim of each paper beside our numbers."""

from collections import Counter
from collections.abc import Sequence

from oedflow.report.claims import RULE, Claim, Findings
from oedflow.report.tables import Rows, as_markdown, markdown_text


def verdict_page(papers: Sequence[Findings]) -> str:
    parts = ["# Verdict\n", "The workflow writes this page. Each ± is one standard error.\n"]
    for paper in papers:
        parts += [f"## {markdown_text(paper.title)}\n", f"{markdown_text(paper.explanation)}\n"]
        for group, claims in paper.groups().items():
            parts += [f"### {markdown_text(group)}\n"] if group else []
            parts += [f"**{tally(claims)}**\n", as_markdown(claim_rows(claims))]
    return "\n".join([*parts, "## The rule\n", RULE])


def tally(claims: Sequence[Claim]) -> str:
    counts = Counter(claim.reproduced for claim in claims)
    refuted = sum(claim.reproduced == "yes" and claim.true == "no" for claim in claims)
    sentence = f"Reproduced: {counts['yes']}. Not reproduced: {counts['no']}. Undecided: {counts['undecided']}."
    return f"{sentence} Reproduced, but not true: {refuted}." if refuted else sentence


def claim_rows(claims: Sequence[Claim]) -> Rows:
    """The table of claims. The columns on the truth are left out if no claim has one."""
    rows = [["Claim", "Test", "Printed", "Ours", "Reproduced", "Truth", "True"], *map(_row, claims)]
    return rows if any(claim.truth for claim in claims) else [row[:-2] for row in rows]


def _row(claim: Claim) -> list[str]:
    return [
        claim.statement,
        {"=": f"within {claim.tolerance:.2g}", ">": f"above {claim.threshold:g}", "p": "p"}[claim.test],
        "" if claim.printed is None else f"{claim.printed:.4g}",
        f"{claim.ours.value:.2g}" if claim.test == "p" else str(claim.ours),
        claim.reproduced,
        str(claim.truth or ""),
        claim.true or "",
    ]
