"""The one table of column names, and how a column is found by its role.

A pattern is matched against a name's words in lower case, without a unit in brackets. A space in it
stands for any separator or none, so "patient id" covers `patient_id`, `Patient.ID` and `PATIENTID`.
"""

import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache

from sdnlab.errors import Advice, InputError
from sdnlab.io.table import XYZ, Column, listing, quote

WEIGHT, STROKE = "weight", "stroke"

SUBJECTS = (
    "donor|patient|subject|subj|participant|person|individual|volunteer|proband|paciente|sujet"
    "|animal|mouse|rat|monkey|writer|speaker"
)
"""These are the words for an individual who gives several samples."""

PLACE = "pos(ition)?|w?centroid|cent(er|re)|location|loc|coord(inate)?"
LONGITUDE, LATITUDE = "lon|long|lng|longitude", "lat|latitude"
SINGLE_PARTS = "nose|snout|head|neck|mouth|beak|thorax|abdomen|body|torso|trunk"
"""These are the parts of which a body has only one."""

# How trackers spell a position, where {0} stands for an axis, a degree or a side of a box.
AXIS_FORMS = ("{0}", f"({PLACE})[ _.-]?{{0}}", f"{{0}}[ _.#-]?({PLACE})", "c{0}|{0}c|{0}m")
DEGREES_FORM = r"((location|gps|decimal)[ _.:-]?)?({0})([ _.-]dd)?"
MAP_FORMS = (r"(utm[ _.-])?easting", r"(utm[ _.-])?northing")
BOX_FORM = r"(bb(ox)?[ _.]?|box[ _.]?)?({0})"

_NUMBER = "(id|uid|uuid|identifier|no|nr|n°|nº|num|number|code|barcode|name|index|idx|key|#)"
_ID = f"( {_NUMBER})?"
_CLOCKS = "utc|gmt|gps|lmt|local|fix|acquisition"
_FILE = "file( (name|path))?|path"
_THINGS = "row|point|cell|event|sample|object|image|track|particle|frame"
_DESCRIBING = (
    "id|ids|idx|uid|uuid|identifier|barcode|unnamed|name"
    "|label|labels|class|classification|cluster|clusters|category|species|batch|type"
    "|time|timestamp|timepoint|datetime|date"
    "|colour|color|rgb|rgba|normal|normals"
)

NAMES: dict[str, tuple[str, ...]] = {
    # Whose a row is. An earlier pattern is preferred to a later one.
    "sample": (f"(metadata )?sample{_ID}", f"cloud{_ID}", _FILE),
    "file": (_FILE, f"sample{_ID}"),
    "specimen": (
        "id|name",
        f"(metadata )?(specimen|biopsy|bag|well|tube|slide|image|roi|fov|scan|molecule){_ID}"
        "|orig ident|library id",
    ),
    # The names of the first start afresh in each of the second.
    "well": (f"(metadata )?(well|tube|image|roi|fov){_ID}",),
    "plate": (f"(metadata )?(plate|slide|well){_ID}",),
    "subject": (
        f"pair{_ID}",
        rf"((metadata|{_NUMBER}) )?({SUBJECTS})s?|(.*\b)?({SUBJECTS})( submitter)? {_NUMBER}"
        f"|(case( submitter)?|pat|pt|sub|user|indiv|ind|child|dog|pig|cow) {_NUMBER}"
        "|usubjid|pid|ptid|rid|mrn",
    ),
    "batch": (
        f"((bio|biological|tech|technical) )?(replicate|rep){_ID}",
        f"(plate|lane|run|site|cohort|study|visit|family|litter|cage|embryo|fold|sex|gender){_ID}",
    ),
    # What is to be learnt of a sample.
    "label": ("labels?|class", "category|condition|diagnosis|target|digit|status|group"),
    "target": ("targets?", "labels?|response|outcome"),
    "stage": ("labels?|class", "condition|treatment|stage|phase|time( point)?|visit|status"),
    "split": ("((data|train test) )?(split|set|subset|partition)|usage|fold", "is (test|train)"),
    # When a population was seen. A bare T comes last, since it is a gene too.
    "snapshot": (
        "time( (point|stamp))?",
        r"time\b.*",
        r"(days?|hours?|weeks?|step|frame)\b.*",
        "t",
    ),
    # Tracks.
    "frame": (
        "frames?( (id|idx|index|no|nr|num|number|#))?|slice( n.)?|fr|time index",
        "image number",
    ),
    "time": (
        "(position )?(t|time|time stamp|time point|seconds?|step)( (s|ms|sec))?",
        f"({_CLOCKS}|elapsed|trial|recording) (date )?time"
        f"|(date )?time( ({_CLOCKS}))?|time step|time of day|date",
    ),
    "date": (f"(({_CLOCKS}) )?(date|day|datum|fecha)( ({_CLOCKS}))?",),
    "track": (
        "(track(let|er)?|trajectory|traj)( (id|no|nr|n.|number|index|name))?"
        r"|(\w+ )?track objects label( \d+)?",
        "(individuals?|animal|fish|bird|agent|particle|cell|object|person|pedestrian|ant|fly"
        "|mouse|rat|bee|bat|worm|larva|boid|player|vehicle|robot|subject)"
        "( (id|no|nr|number|index|name))?|(ped|pers|obj|ind|tag|collar|device) id",
        "id|identity",
        "name",
    ),
    "recording": (
        f"(recording|trial|video|movie|session|experiment|exp|clip|scene|sequence|seq|run){_ID}"
        f"|(metadata )?(replicate|rep|episode|simulation|arena|tank|aquarium|chamber|dish){_ID}"
        f"|(metadata )?(well|plate|fov|field of view){_ID}|(game|match|play) {_NUMBER}"
        f"|metadata (site|field|position|series|scene|movie|video|experiment|trial){_ID}"
        f"|((source|video) )?file( (name|path))?|file {_NUMBER}|video path|original image name",
    ),
    # Individuals that differ in these may have shared an arena, or not. Breeds usually have,
    # as have the groups and flocks of one scene.
    "cohort": (
        f"(metadata )?(shoal|herd|swarm|colony|cohort|batch|cage){_ID}",
        f"(metadata )?(treatment|condition|drug|dose|genotype|strain)( group)?{_ID}",
    ),
    "breed": (f"(metadata )?(species|breed|group|flock|school){_ID}",),
    "keypoint": ("(body part|key point|node|landmark|joint)s?( name)?",),
    # A single point's own name, and its kind.
    "point": ("id|(bird|point|cell|track|particle|object|animal) (id|name)|name|bird|barcode",),
    "kind": ("(group|flock)( (id|name))?|species|label|class|cluster",),
    # Beside any of these, a comment above a table is its header.
    "header": ("weights?|id|index|label|class|time|t",),
    # Whole names that describe a point and do not place it.
    "description": (
        rf"(({_THINGS}) )?(id|index|number|num|no|nr|#)|row|point|cell|event|sample|"
        "|event count(er)?|row names?|hdr (t|ce|se|v)|t[lm]sw|level 0|group|target|digit"
        f"|leiden|louvain|t|frame|step|year|month|days?|hours?|cell type|pseudo time|n [xyz]"
        f"|weights?|{STROKE}",
    ),
    # Single words of a name: one that makes it a description, as in cell_id or time_h;
    "describing word": (_DESCRIBING,),
    # one that leaves no doubt of that;
    "plain word": (rf"{_DESCRIBING}|{_THINGS}|\d+|.|ms|sec|min|hours?|days?",),
    # one that marks a microscope's positions, as in x_centroid;
    "centre word": ("centroid|center|centre|location",),
    # one that makes an x and a y something else than a position;
    "motion word": (
        "v|vel|velo|velocity|speed|acc|accel|acceleration|momentum|force|heading|dir|direction"
        "|orientation|displacement|delta|diff|err|error|std|sd|var|sigma|size|goal|target|offset"
        "|mean|avg|average|median|arena",
    ),
    # one that names a part of a body, and one that says where on it;
    "body word": (
        f"(left|right|mid|upper|lower|front|back|hind|fore)?({SINGLE_PARTS}|ear|eye|spine|shoulder"
        "|hip|elbow|wrist|knee|ankle|paw|foot|hand|leg|limb|wing|fin|antenna|tail|lat|lateral|flank"
        "|bodypart|keypoint|kp|joint)(base|tip|end|start|cent(er|re)|left|right)?",
    ),
    "side word": (
        f"{PLACE}|left|right|l|r|mid|middle|upper|lower|front|back|hind|fore|base|tip|end|start",
    ),
    # and one that measures a body, whose weight is then a measurement too.
    "size word": ("height|length|width|diameter|girth|size|volume|age|bmi",),
}

COLOURS = (("r", "g", "b", "a"), ("red", "green", "blue", "alpha"))
"""These columns describe a point only as a whole family.

Alone, "b" or "green" may well be a measurement.
"""

MAP_AXES = {
    **dict.fromkeys(("lon", "longitude", "easting"), "x"),
    **dict.fromkeys(("lat", "latitude", "northing"), "y"),
}

MARKER = re.compile(
    r"(?i:class|type)[ _.-]?[IVX]+(?![A-Za-z]{2})"
    r"|(?i:(mhc|hla|collagen).?(class|type))|^I[Dd][1-4]$"
)
"""These names only look like labels: MHC class II, collagen type 1, type I IFN, the gene Id2."""

_PATTERNS = {
    role: [re.compile(pattern.replace(" ", " ?")) for pattern in patterns]
    for role, patterns in NAMES.items()
}
_UNIT = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\])$")
_BOUNDARY = re.compile(
    r"[^\w#°]+|_|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?<=\d)(?=\D)|(?<=\D)(?=\d)"
)
_remembered = lru_cache(maxsize=2**17)


@_remembered
def key(name: str) -> str:
    """Return a name as it is compared: "X (mm)" is "x", and "Weights" is "weight"."""
    name = name.strip().casefold()
    bare = _without_unit(name)
    if bare in (*XYZ, "vx", "vy", "vz", "t", STROKE):
        return bare
    return WEIGHT if name == "weights" else name


@_remembered
def words(name: str) -> tuple[str, ...]:
    """Return a name's words in lower case, without its unit: `PatientID_2` has three."""
    bare = _without_unit(name.strip()).removeprefix("obs/") or name
    if bare.startswith("...") and bare[3:].isdecimal():  # as readr fills in a blank name
        return "unnamed", bare[3:]
    return tuple(map(str.casefold, filter(None, _BOUNDARY.split(bare))))


def _without_unit(name: str) -> str:
    return _UNIT.sub("", name) if name.endswith((")", "]")) else name


def rank(name: str, role: str) -> int | None:
    """Return the place of the role's first pattern that fits the name, or None if none does."""
    text = _text(name)
    return next((k for k, pattern in enumerate(_PATTERNS[role]) if pattern.fullmatch(text)), None)


def has_role(name: str, *roles: str) -> bool:
    """Tell whether the name is a usual one for any of the roles."""
    return _any_of(roles).fullmatch(_text(name)) is not None


def has_word(name: str, role: str) -> bool:
    """Tell whether any single word of the name has the role."""
    return any(map(_any_of((role,)).fullmatch, words(name)))


@_remembered
def _text(name: str) -> str:
    return " ".join(words(name))


@cache
def _any_of(roles: tuple[str, ...]) -> re.Pattern[str]:
    """Return one pattern for all names of the roles, since a table may have 50,000 to try."""
    return re.compile("|".join(p.pattern for role in roles for p in _PATTERNS[role]) or "(?!)")


def usual(names: Iterable[str], *roles: str) -> list[str]:
    """Return the names that are usual for the roles, the likeliest first."""
    fitting = [name for name in names if has_role(name, *roles)]
    found = (
        name
        for role in roles
        for name in sorted(
            (name for name in fitting if has_role(name, role)), key=lambda n: rank(n, role) or 0
        )
    )
    return list(dict.fromkeys(found))


def spelling(names: Sequence[str], wanted: str) -> str:
    """Return the one of the names that a user means by `wanted`, which may be in another case."""
    for name in (f"obs/{wanted}", wanted):  # an AnnData's annotation before its gene of that name
        if name in names:
            return name
    for name in names:
        if name.strip().casefold() == wanted.strip().casefold():
            return name
    raise InputError(f"there is no column {quote(wanted)}; the columns are {listing(names)}")


def no_column(names: Sequence[str], option: str) -> InputError:
    """Return the error for a table in which no column has a usual name for what `option` names."""
    message = f"the table has no {option} column among {listing(names)}"
    return InputError(Advice(f"{message}; name one with the {option} option", option))


def find(columns: Sequence[Column], *roles: str, wanted: str | None = None) -> Column | None:
    """Return the column that is `wanted`, or else the likeliest for the roles, or else None.

    One that the file itself calls a measurement, such as a gene, is found only if it is wanted.
    """
    named = {column.name: column for column in reversed(columns)}
    if wanted:
        return named[spelling([column.name for column in columns], wanted)]
    found = usual((column.name for column in columns if not column.measures), *roles)
    return named[found[0]] if found else None
