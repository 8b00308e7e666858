"""What a search did."""

from dataclasses import dataclass

from cbirdb.hierarchy import Vote

_PLANS = {"sql": "pruned in SQL", "bounds": "pruned by bounds", "scan": "sequential scan"}


@dataclass(frozen=True)
class Stats:
    metric: str
    plan: str  # sql, bounds or scan
    candidates: int  # the images that the filter and the case rules allow
    compared: int
    dropped_in_sql: int
    seconds: float
    training: str | None = None  # its id, if the metric is a trained one
    votes: tuple[Vote, ...] = ()  # a hierarchy's, from the root down

    @property
    def pruned(self) -> int:
        return self.candidates - self.compared

    def __str__(self) -> str:
        training = f" (training {self.training})" if self.training else ""
        share = self.compared / max(self.candidates, 1)
        return (
            f"metric {self.metric}{training}, {_PLANS[self.plan]}: {self.candidates:,} candidates, "
            f"{self.pruned:,} pruned, {self.compared:,} compared ({share:.1%}), {self.seconds * 1000:,.1f} ms"
        ) + "".join(f"; group {vote.group} won {vote.share:.0%} of the vote" for vote in self.votes)
