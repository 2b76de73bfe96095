"""The `sdnlab forecast` command."""

import argparse

from sdnlab.cli.data import add_data_options, tracks
from sdnlab.cli.options import StoreOnce, add_device, check_device, whole
from sdnlab.cli.outputs import add_overwrite, check_out, write_output
from sdnlab.cli.printing import as_json
from sdnlab.devices import device_for
from sdnlab.errors import InputError, warn
from sdnlab.io.writing import table_csv
from sdnlab.models import LearntMotion, load_as
from sdnlab.models.motion import MOST_FRAMES
from sdnlab.training.run import warn_if_unfinished


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a law of motion: its run's folder or file, or motion")
    add("--data", action=StoreOnce, metavar="PATH", help="default: the simulated school")
    add("--out", required=True, metavar="CSV")
    add_overwrite(parser)
    add("--frame", metavar="TIME", help="read nothing after this frame or time (default: the last)")
    add("--take", metavar="NAME", help="the recording to take the frame from")
    add(
        "--horizon",
        type=whole(1, MOST_FRAMES),
        metavar="N",
        help="frames to foresee (default: the law's own)",
    )
    add("--ids", type=lambda text: text.split(","), metavar="A,B", help="default: everyone")
    add("--samples", type=whole(1), default=0, metavar="N", help="random futures, in place of one")
    add("--seed", type=whole(0), default=0)
    add_device(parser)
    add_data_options(parser)


def run(args: argparse.Namespace) -> int:
    check_device(args)
    law = load_as(LearntMotion, args.model).to(device_for(args.device))
    warn_if_unfinished(args.model)
    if not (args.data or law.recording.simulated):
        raise InputError("give the tracks to go on from with --data")
    check_out(args, [args.data, args.model], [".csv"])
    found = tracks(args.data and [args.data], args)
    found = found if args.take is None else found.recording(args.take)
    frame = found.length - 1 if args.frame is None else found.frame_at(args.frame)
    horizon = args.horizon or law.recording.horizon
    table = law.forecast(found, frame, horizon, ids=args.ids, samples=args.samples, seed=args.seed)
    count = table["id"].nunique()
    if not args.ids and (lost := len(found.seen(frame)) - count):
        warn(f"left out {lost:,} with no velocity, for lack of a step from the frame before")
    if table["frame"].dtype.kind == "M":
        dates = table["frame"].astype("category")
        table["frame"] = dates.map(lambda date: date.isoformat(timespec="milliseconds"))
    columns = {name: table[name].to_numpy() for name in table}
    columns |= {
        name: cells.astype(str) for name, cells in columns.items() if cells.dtype.kind == "O"
    }
    write_output(args.out, table_csv(columns), args)
    record = {"out": args.out, "individuals": count, "horizon": horizon}
    last = found.written(found.time(frame))
    said = f"wrote {args.out}: {count:,} tracks, for {horizon:,} frames after {last}"
    print(as_json(record) if args.json else said)
    return 0
