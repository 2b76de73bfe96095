// The Flow lab's right-hand card: the energy's formula and curve, and the distances.

import {plot} from "./charts.js"
import {$, element, figure, setText} from "./dom.js"
import {state} from "./session.js"

const POTENTIALS = {bowl: "|x|² / 2", "double-well": "(x₁² − 1)² / 4 + x₂² / 2", moat: "(|x|² − 1)² / 4"}
const RAISED = Object.fromEntries([..."0123456789."].map((digit, k) => [digit, "⁰¹²³⁴⁵⁶⁷⁸⁹·"[k]]))

const power = (p) => (p ? `r${String(p).replace(/./g, (digit) => RAISED[digit])}${p === 0.5 ? "" : ` / ${2 * p}`}` : "½ log r")

/** The terms of one side's energy, and what their letters stand for. */
function formula(suffix) {
  const [pair, attraction, repulsion, reach, potential, depth, noise, match, blur] =
    ["pair", "attraction", "repulsion", "reach", "potential", "depth", "noise", "match", "blur"].map((name) => state[name + suffix])
  const profile = {
    power: `${power(attraction)} − ${power(repulsion)}`,
    gaussian: `−exp(−r² / 2ℓ²), ℓ = ${reach}`,
    morse: `1.5 exp(−r / ℓ) − exp(−r), ℓ = ${reach}`,
  }[pair]
  return [
    profile && ["∬ F dα dα", `F(r) = ${profile}`],
    POTENTIALS[potential] && [`${depth === 1 ? "" : `${depth} `}∫ V dα`, `V(x) = ${POTENTIALS[potential]}`],
    noise > 0 && [`${noise} ∫ α log α`, "The entropy is estimated"],
    match === "sinkhorn" && ["S(α, β)", `Sinkhorn divergence, blur ${blur}`],
    match === "energy" && ["D(α, β)", "D = 2 E|X−Y| − E|X−X′| − E|Y−Y′|"],
  ].filter(Boolean)
}

export function showFormulas() {
  const learnt = [["∫ V dα", "V is a network"], state.interaction && ["∬ F dα dα", "F is a sum of Gaussians"]].filter(Boolean)
  const sides = state.mode === "learnt" ? [learnt] : state.compare ? [formula(""), formula("_b")] : [formula("")]
  const block = (terms, k) =>
    element(
      "div",
      {className: sides.length > 1 ? `keyed ${k ? "warm" : ""}` : ""},
      element("p", {className: "formula small"}, `E(α) = ${terms.map(([term]) => term).join(" + ") || "0"}`),
      ...terms.map(([, meaning]) => element("p", {className: "muted note"}, meaning)),
    )
  $("formulas").replaceChildren(...sides.map(block))
}

export function showEnergy({frames, frame, index}) {
  const past = frames.slice(0, index + 1)
  const curve = (side) => ({x: past.map(({time}) => time), y: past.map(({sides}) => sides[side]?.energy ?? NaN)})
  const span = state.mode === "learnt" ? [frames.at(-1)?.time] : [0, 1]
  plot("energy", {left: curve(0), right: curve(1)}, {x: span})
  setText($("energy-now"), frame?.sides.map(({energy}) => figure(energy)).join("  |  ") ?? "")
}

/** A bar for each [name, value]; the longest fills the track unless `most` is longer. */
export function showDistances(title, rows, most = 0) {
  setText($("distance-title"), title)
  const longest = Math.max(most, ...rows.map(([, value]) => value))
  const bar = ([name, value, top]) => {
    const fill = element("div")
    fill.style.transform = `scaleX(${value / longest || 0})`
    return element("li", {className: top ? "top" : ""}, element("span", {}, name), element("div", {className: "track"}, fill), element("span", {}, figure(value, 2)))
  }
  $("distances").replaceChildren(...rows.map(bar))
}

export function showLearnt({errors, unmoved, snapshots, force, simulated, dimension}) {
  const rows = errors.map((error, k) => [`t = ${snapshots[k + 1].time}`, error, true])
  const shown = rows.filter((_, k) => (rows.length - 1 - k) % Math.ceil(rows.length / 5) === 0)
  showDistances("W₂ from the flow to each snapshot", [...shown, ["Not moving", unmoved.at(-1)]])
  plot("force", {force}, {y: [0]})
  const plane = dimension > 2 ? ` Shown in the two main directions of ${dimension}.` : ""
  setText($("provenance"), `Learnt from ${snapshots.length} snapshots of ${simulated ? "a simulated population" : "your data"}.${plane}`)
}
