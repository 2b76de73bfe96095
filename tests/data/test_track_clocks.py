"""Dates, times of day and rounded times, as collars, spreadsheets and cameras write them."""

import numpy as np
import pandas as pd
import pytest

from sdnlab import InputError
from sdnlab.data import open_tracks
from tests.data.test_track_tables import FILM, LONG, OTHER, assert_film, timed
from tests.tracking import film_table, opened

EVENING = pd.Timestamp("2021-06-21 20:00")
NIGHT = pd.date_range(EVENING, periods=120, freq="5min")
DATES = ["%d.%m.%Y", "%d/%m/%Y", "%m/%d/%Y", "%d-%b-%Y", "%b %d, %Y", "%Y%m%d", "%Y-%m-%d 00:00:00"]


def stamped(times, **forms):
    columns = {name: times.strftime(form)[LONG.frame] for name, form in forms.items()}
    return LONG.drop(columns="frame").assign(**columns)


@pytest.mark.parametrize("date", DATES)
@pytest.mark.parametrize("time", ["%H:%M:%S", "%H:%M", "%I:%M:%S %p"])
def test_a_date_in_any_form_beside_a_time_of_day(date, time):
    tracks = opened(stamped(NIGHT, Date=date, Time=time).sample(frac=1, random_state=0))
    assert_film(tracks)
    assert (tracks.epoch, tracks.dt) == (EVENING.timestamp(), 300)


def test_a_time_goes_with_the_date_of_its_own_clock():
    local = stamped(NIGHT + pd.Timedelta("3h"), LMT_Date="%d.%m.%Y", LMT_Time="%H:%M:%S")
    table = stamped(NIGHT, UTC_Time="%H:%M:%S", UTC_Date="%d.%m.%Y")
    table.insert(0, "LMT_Date", local.LMT_Date)
    assert_film(tracks := opened(table.assign(LMT_Time=local.LMT_Time)))
    assert tracks.epoch == EVENING.timestamp()


def test_a_day_of_birth_or_of_the_start_is_not_each_rows_date():
    table = stamped(NIGHT, time="%H:%M:%S")
    assert_film(opened(table.assign(born=(13 + LONG.id).map("{}.01.2020".format))))
    for date in "21/06/2021", "05/06/2021":
        assert_film(opened(table.assign(date=date)))


def test_a_date_in_doubt_is_refused_unless_it_has_points():
    early = NIGHT - pd.Timedelta("16D")
    assert_film(opened(stamped(early, date="%d.%m.%Y", time="%H:%M:%S")))
    for form in "%d/%m/%Y", "%d/%m/%y":
        with pytest.raises(InputError, match="column 'date'"):
            opened(stamped(early, date=form, time="%H:%M:%S"))


def test_numbers_beside_a_date_must_run_on_from_day_to_day():
    table = stamped(NIGHT, date="%d/%m/%Y")
    assert_film(opened(table.assign(time=LONG.frame * 300)))
    second = film_table(OTHER).assign(id=LONG.id + 10, date="22/06/2021")
    days = pd.concat([LONG.assign(date="21/06/2021"), second])
    for doubtful in table.assign(time=(72000 + LONG.frame * 300) % 86400), days:
        with pytest.raises(InputError, match="--recording date"):
            opened(doubtful)


@pytest.mark.parametrize("form", ["%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %I:%M %p", "%I:%M:%S%p"])
def test_times_on_twelve_hours(form):
    assert_film(opened(stamped(pd.date_range(EVENING, periods=120, freq="h"), time=form)))


@pytest.mark.parametrize("order", [["time", "id"], ["id", "time"]])
@pytest.mark.parametrize(("start", "step"), [("23:59:58", 0.04), ("20:00", 300), ("20:00", 3600)])
def test_times_of_day_run_on_past_midnight(start, step, order):
    film = FILM.copy()
    film[:70, 3] = np.nan  # one comes after midnight
    times = pd.Timestamp(f"2021-06-21 {start}") + pd.to_timedelta(step * np.arange(120), "s")
    table = timed(times, film_table(film).dropna()).sort_values(order)
    table["time"] = table.time.dt.strftime("%H:%M:%S.%f")
    if step == 3600 and order[0] == "id":
        with pytest.raises(InputError, match="'time' pass midnight"):
            opened(table)
        assert_film(opened(table[table.id != 3]), np.delete(FILM, 3, 1))
    else:
        assert_film(opened(table), film)


def test_a_night_in_any_order_of_rows_or_in_a_file_for_each(tmp_path):
    table = stamped(NIGHT, time="%H:%M:%S")
    for rows in table.sample(frac=1, random_state=0), table.sort_values("time"), table[::-1]:
        assert_film(opened(rows))
    film = FILM.copy()
    film[:70, 3] = np.nan
    for k, rows in table[(LONG.id != 3) | (LONG.frame >= 70)].groupby("id"):
        rows.drop(columns="id").to_csv(tmp_path / f"goat{k}.csv", index=False)
    assert_film(open_tracks(tmp_path), film)


@pytest.mark.parametrize("step", ["5min", "12min"])
def test_a_day_that_passes_no_midnight_keeps_its_order_despite_a_pause(step):
    film = FILM.copy()
    film[20 : 110 if step == "5min" else 22] = np.nan
    times = pd.date_range("2021-06-21", periods=120, freq=step).strftime("%H:%M:%S")
    assert_film(opened(timed(times, film_table(film).dropna())), film)


@pytest.mark.parametrize("rate", [80, 91, 94, 96, 98, 99, 100])
@pytest.mark.parametrize("seed", range(6))
def test_frames_missing_at_a_high_rate_are_counted_or_refused(rate, seed):
    film = FILM.copy()
    film[np.random.default_rng(seed).choice(range(2, 118), 2 + 2 * seed, replace=False)] = np.nan
    try:
        tracks = opened(timed((np.arange(120) / rate).round(2), film_table(film).dropna()))
    except InputError as error:
        assert rate < 100 and "give a column of frame numbers" in str(error)
    else:
        assert_film(tracks, film)


def test_sessions_that_span_too_many_frames_are_told_how_to_be_read():
    days = [LONG.assign(frame=LONG.frame + 6_000_000 * day, recording=day) for day in range(3)]
    with pytest.raises(InputError, match=r"span 12,000,\d+ frames.*a column called recording"):
        opened(pd.concat(days).drop(columns="recording"))
    assert len(opened(pd.concat(days)).recordings) == 3
