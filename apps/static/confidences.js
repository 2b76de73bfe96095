// A classifier's answer, and a bar for each class.

import {$, element, setText} from "./dom.js"

const percent = (chance) => (chance > 0.9995 ? ">99.9%" : `${(100 * chance).toFixed(1)}%`)
const spoken = (name) => name.replaceAll("_", " ")

/** Up to ten classes keep their places; of more, the top five show. Returns the label, if any. */
export function showConfidences({classes, chances, unsure}, noun, whenEmpty) {
  const ranked = classes.map((_, k) => k).sort((a, b) => (chances ? chances[b] - chances[a] : 0))
  const shown = classes.length <= 10 ? classes.map((_, k) => k) : ranked.slice(0, 5)
  const label = chances ? spoken(classes[ranked[0]]) : ""

  const [strong, rest] = $("answer").children
  setText(strong, label)
  setText(rest, !chances ? whenEmpty : unsure ? `at best: this looks like no ${noun}` : `${percent(chances[ranked[0]])} confident`)
  strong.classList.toggle("word", label.length > 2)
  $("answer").classList.toggle("unsure", Boolean(unsure))

  if (!$("bars")) return label
  if ($("bars").children.length !== shown.length) {
    const bar = () => element("li", {}, element("span"), element("div", {className: "track"}, element("div")), element("span"))
    $("bars").replaceChildren(...shown.map(bar))
  }
  shown.forEach((k, row) => {
    const item = $("bars").children[row]
    const [name, track, number] = item.children
    setText(name, spoken(classes[k]))
    setText(number, chances ? percent(chances[k]) : "")
    track.firstChild.style.transform = `scaleX(${chances?.[k] ?? 0})`
    item.classList.toggle("top", Boolean(chances) && k === ranked[0])
  })
  return label
}
