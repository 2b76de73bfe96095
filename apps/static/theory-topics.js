// The Theory lab's five experiments. Each paints the two stages and writes its readings, from the
// server's `result` and, once it has come, its `curve`.

import {plot} from "./charts.js"
import {unpack} from "./connection.js"
import {$, count, element, figure, setText} from "./dom.js"
import {faintLines, inRows, ramp, specks} from "./paint.js"
import {state} from "./session.js"
import {colour} from "./stage.js"
import {decode} from "./strokes.js"

const DOT = 0.0125

const cloudOf = ({points, weights}) => ({points: unpack(points), weights: unpack(weights)})
const percent = (share) => (share > 0 && share < 0.0005 ? "<0.1%" : `${(100 * share).toFixed(1)}%`)

function handle(stage, [x, y], fill) {
  specks(stage, [x, y], colour("card"), {radius: 11})
  specks(stage, [x, y], colour(fill), {radius: 8.5})
}

function table(...rows) {
  const row = (cells, k) => element("tr", {}, ...cells.map((cell, place) => element(k && place ? "td" : "th", {}, cell)))
  $("readings").replaceChildren(...rows.map(row))
}

export const handlesOf = (name) => decode(state[name]).map(([place]) => place)

const inside = {
  grabs: () => [],
  input(stage, {cloud, chosen, shares, tints}) {
    const {points, weights} = cloudOf(cloud)
    const places = inRows(points, 2)
    const parts = shares && unpack(shares)
    if (parts && state.block !== "integration") {
      faintLines(stage, places.filter((_, j) => parts[j] > 0).map((place) => [places[chosen], place]), 0.8, colour("warm"), 0.35)
    }
    if (state.block === "local") stage.ring(...places[chosen], state.radius, colour("warm"))
    stage.dots({points, weights}, 2, DOT, tints ? tinter(tints) : (j) => colour(parts[j] > 0 ? "text" : "neutral"))
    handle(stage, places[chosen], "warm")
  },
  output(stage, {output, terms, shares, mean, tints, chosen}) {
    const cloud = cloudOf(output)
    if (cloud.weights.length > 500) specks(stage, cloud.points, colour("accent"), {radius: 1.2, alpha: 0.4})
    else stage.dots(cloud, 2, DOT, tints ? tinter(tints) : colour("accent"))
    if (tints) return handle(stage, inRows(cloud.points, 2)[chosen], "warm")
    const parts = unpack(shares)
    const used = inRows(unpack(terms), 2).filter((_, j) => parts[j] > 0)
    const averaged = state.block !== "tensorization"
    if (averaged) faintLines(stage, used.map((term) => [mean, term]), 0.8, colour("warm"), 0.3)
    specks(stage, used.flatMap((term) => [...term]), colour("warm"), {radius: 2.6})
    if (averaged) handle(stage, mean, "warm")
  },
  read({cloud, output, shares, width, label}) {
    const [before, after] = [cloud, output].map(({weights}) => unpack(weights).length)
    if (width) {
      table([], ["Features of a point", `${width}`], ["Read as", label])
      return `After block ${state.layer}, each point has ${width} features. Points that they describe alike get like colours.`
    }
    const terms = unpack(shares).filter((share) => share > 0).length
    table([], ["Points in", figure(before, 6)], ["Points out", figure(after, 6)])
    if (state.block === "tensorization") return `The tapped point is in ${count(terms, "pair")}, in orange.`
    return `The large orange point is the mean of ${count(terms, "small one")}.`
  },
}

function tinter(packed) {
  const tints = unpack(packed)
  return (i) => `oklab(${0.64 + 0.14 * tints[3 * i + 2]} ${0.17 * tints[3 * i + 1]} ${0.17 * tints[3 * i]})`
}

const measures = {
  grabs: () => [{place: [state.outlier_x, state.outlier_y], moved: ([outlier_x, outlier_y]) => ({outlier_x, outlier_y})}],
  input(stage, {cloud}) {
    stage.dots(cloudOf(cloud), 2, DOT, colour("text"))
    handle(stage, [state.outlier_x, state.outlier_y], "warm")
  },
  output(stage, {output}) {
    const {points, weights} = cloudOf(output)
    const nudged = points.map((value, k) => value + (state.copies > 1 || state.resample ? 0.007 * Math.sin(k * k) : 0))
    stage.dots({points: nudged, weights}, 2, DOT / Math.sqrt(state.copies), (i) => ramp(i / weights.length))
    stage.ring(state.outlier_x, state.outlier_y, 0.02, colour("warm"))
  },
  read({readers: {digits, pointnet}, moved, output}) {
    const answer = ([label, chance]) => `${label} (${Math.round(100 * chance)}%)`
    const both = (write) => [digits, pointnet].map(write)
    table(
      ["", "Ours", "PointNet"],
      ["Before", ...both(({before}) => answer(before))],
      ["After", ...both(({after}) => answer(after))],
      ["Belief moved", ...both(({change}) => percent(change))],
    )
    return `The measure moved by W₁ = ${figure(moved, 2)}. The array has ${count(unpack(output.weights).length, "row")}.`
  },
}

const distance = {
  input(stage, {plan}) {
    const [first, second] = ["first", "second"].map(handlesOf)
    const most = 1 / Math.max(first.length, second.length)
    plan?.forEach((row, i) => row.forEach((mass, j) => {
      if (first[i] && second[j] && mass > 0.004 * most) faintLines(stage, [[first[i], second[j]]], 0.6 + (5 * mass) / most, colour("muted"), 0.25 + (0.5 * mass) / most)
    }))
    for (const place of first) handle(stage, place, "accent")
    for (const place of second) handle(stage, place, "warm")
  },
  output(stage, {plan}) {
    if (!plan) return
    const [rows, columns] = [plan.length, plan[0].length]
    const [side, most] = [0.8 / Math.max(rows, columns), 1 / Math.max(rows, columns)]
    const centre = (i, j) => [(j + 0.5 - columns / 2) * side + 0.03, (rows / 2 - i - 0.5) * side - 0.02]
    plan.forEach((row, i) => row.forEach((mass, j) => {
      const [x, y] = centre(i, j)
      for (const [name, size] of [["hover", 0.94], ["muted", 0.94 * Math.sqrt(mass / most)]]) {
        stage.context.fillStyle = colour(name)
        stage.context.fillRect(stage.left(x - (size * side) / 2), stage.top(y + (size * side) / 2), size * side * stage.scale, size * side * stage.scale)
      }
      if (!j) handle(stage, [x - side / 2 - 0.04, y], "accent")
      if (!i) handle(stage, [x, y + side / 2 + 0.04], "warm")
    }))
  },
  read({w1, w2, sinkhorn}, curve) {
    table([], ["W₁, exact", figure(w1)], ["W₂, exact", figure(w2)], ["√ Sinkhorn", figure(sinkhorn)])
    const {min, max} = $("blur")
    plot("blur", {...curve, exact: {x: [10 ** min, 10 ** max], y: [w2, w2]}, now: {x: [state.blur], y: [sinkhorn]}})
    return "A square’s area, like a line’s width, is the mass sent from blue to orange."
  },
}

const robustness = {
  grabs: () => [],
  input: (stage, {cloud}) => stage.dots(cloudOf(cloud), 2, DOT, colour("text")),
  output(stage, {cloud}, curve) {
    if (!curve) return
    const [before, after] = [cloudOf(cloud), cloudOf(curve.worst)]
    const ends = inRows(after.points, 2)
    faintLines(stage, inRows(before.points, 2).flatMap((place, i) => (ends[i] ? [[place, ends[i]]] : [])), 1, colour("muted"), 0.6)
    stage.dots(before, 2, DOT, colour("neutral"))
    stage.dots(after, 2, DOT, colour("warm"))
  },
  read({bound}, curve) {
    table([], ["Proven bound L", figure(bound)], ["Largest ratio seen", curve ? figure(curve.ratio) : "…"])
    const x = [0.001, 0.7]
    plot("bound", {...curve?.trials, bound: {x, y: x.map((value) => bound * value)}})
    if (!curve) return "Perturbing the cloud…"
    return curve.ratio <= bound ? `Every trial lies under the bound; the closest reaches ${Math.round((100 * curve.ratio) / bound)}% of it.` : "A trial lies above the bound."
  },
}

const universality = {
  grabs: () => [],
  input(stage, {cloud}) {
    paintLattice(stage)
    stage.dots(cloudOf(cloud), 2, DOT, colour("text"))
  },
  output(stage, {output}) {
    paintLattice(stage)
    const {points, weights} = cloudOf(output)
    const held = inRows(points, 2).filter((_, i) => weights[i] > 0).flatMap((place) => [...place])
    stage.dots({points: Float32Array.from(held), weights: weights.filter((weight) => weight > 0)}, 2, 0.3 / state.nodes, colour(state.rebuilt ? "green" : "accent"))
  },
  read({apart, bound, exact, hats, orders}, curve) {
    const row = (name, value, usual) => [name, Math.abs(value - exact).toFixed(4), usual?.toFixed(4) ?? ""]
    const tensorized = orders.map(([value, usual], k) => row(`Tuples of ${k + 1}`, value, usual))
    table([`Mean radius F = ${exact.toFixed(3)}`, "Error", "Usually"], row(`${state.nodes ** 2} hat functions`, hats), ...tensorized)
    plot("lemma", {...curve, now: {x: [state.nodes], y: [apart]}})
    if (state.rebuilt) return `${state.rebuilt} draws of noise rebuild the cloud to W₁ = ${figure(apart, 2)}.`
    return `W₁ to the grid is ${figure(apart, 2)}; Lemma 1 allows ${figure(bound, 2)}.`
  },
}

function paintLattice(stage) {
  const ticks = Array.from({length: state.nodes}, (_, k) => k / (state.nodes - 1) - 0.5)
  stage.lines(ticks.flatMap((tick) => [[[tick, -0.5], [tick, 0.5]], [[-0.5, tick], [0.5, tick]]]), 1, colour("line"))
}

export const TOPICS = {inside, measures, distance, robustness, universality}

export function showReadings(result, curve) {
  const isEmpty = !result.cloud && !result.plan
  if (isEmpty) table()
  setText($("finding"), isEmpty ? "Nothing to measure yet." : TOPICS[result.topic].read(result, curve))
}
