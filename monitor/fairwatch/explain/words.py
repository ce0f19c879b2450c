"""An explanation in a sentence or two."""

from fairwatch.plugin import Json

CAVEAT = "These are associations. They show where the gap moved, and do not prove what moved it."
_NAMED_SEGMENTS = 3


def segment_name(segment: str | None) -> str:
    return "(small segments together)" if segment is None else segment or "(empty)"


def summary(explanation: Json, title: str) -> str:
    before, after = explanation["before"]["value"], explanation["after"]["value"]
    digits = ".2f" if 0.02 <= abs(after - before) < 1000 else ".3g"
    subject = f"For {explanation['group']} against {explanation['reference']}, {title}"
    figures = f"from {before:{digits}} to {after:{digits}}"
    columns = explanation["columns"]
    if explanation["moved"]:
        sentences = [f"{subject} {'rose' if after > before else 'fell'} {figures}."]
        sentences += [_cause(columns[0])] if columns else []
    else:
        sentences = [f"{subject} went {figures}, which is no more than noise."]
        sentences += [
            f"It did move where {column['column']} is {segment_name(segment['segment'])}."
            for column in columns
            for segment in column["segments"]
            if segment["stands_out"]
        ][:_NAMED_SEGMENTS]
    if grown := [feature["feature"] for feature in explanation["features"] if feature["grew"]]:
        sentences.append(f"The two groups grew further apart in {', '.join(grown)}.")
    return " ".join(sentences)


def _cause(column: Json) -> str:
    name, kind = column["column"], column["kind"]
    lead = next((each for each in column["segments"] if each["stands_out"] and each["share"] > 0), None)
    mix = f"This is a change of mix in {name}, with no change within its segments beyond noise."
    if lead is None:
        return mix if kind == "mix" else "No segment stands out from the others."
    share = lead["share"]
    part = "all" if 0.995 <= share < 1.005 else f"about {share:.0%}"
    where = f"Rows whose {name} is {segment_name(lead['segment'])} account for {part} of the change"
    old, new = lead["before"]["share_of_rows"], lead["after"]["share_of_rows"]
    traffic = f"they went from {old:.0%} to {new:.0%} of the two groups' rows"
    if not old:
        return f"{where}; they are new, and now {new:.0%} of the two groups' rows."
    if kind == "mix":
        return f"{mix} {where}: {traffic}."
    if kind == "within":
        return f"{where}, which is a change within segments and not one of mix."
    return f"{where}; {traffic}."
