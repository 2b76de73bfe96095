// The confusion matrix of the bundled digits. A cell opens its mistakes, and a mistake opens in the lab.

import {cloudButton} from "./cards.js"
import {$, count, element} from "./dom.js"
import {ask} from "./session.js"

export function offerMistakes(openExample) {
  let loaded = false
  $("show-mistakes").addEventListener("click", async () => {
    $("mistakes").showModal()
    if (loaded) return
    loaded = true
    try {
      build(await ask("mistakes"), openExample)
    } catch (error) {
      loaded = false
      $("mistakes-summary").textContent = error.message
    }
  })
  $("mistakes").addEventListener("click", (event) => {
    const box = $("mistakes").getBoundingClientRect()
    const outside = event.clientX < box.left || event.clientX > box.right || event.clientY < box.top || event.clientY > box.bottom
    if (event.target === $("mistakes") && outside) $("mistakes").close()
  })
}

function build({matrix, cards}, openExample) {
  const total = matrix.flat().reduce((a, b) => a + b)
  $("mistakes-summary").textContent =
    `It misreads ${cards.length} of the ${count(total, "bundled MNIST test digit")}. Pick a cell to see its mistakes, and a digit to open it.`

  const buttons = cards.map(({example, label, guess, points}) =>
    cloudButton({
      points,
      dimension: 2,
      label: `Digit ${example}: ${label} read as ${guess}`,
      caption: `${label} → ${guess}`,
      onclick() {
        $("mistakes").close()
        openExample(example)
      },
    }),
  )
  $("misread").replaceChildren(...buttons)

  const cell = (n, label, guess) => {
    if (label === guess) return element("td", {className: "right-answer"}, n)
    if (!n) return element("td")
    const button = element("button", {ariaLabel: `${label} read as ${guess}: ${count(n, "time")}`, ariaPressed: "false"}, n)
    button.onclick = () => {
      const only = button.ariaPressed === "false"
      for (const other of $("matrix").querySelectorAll("button")) other.ariaPressed = String(only && other === button)
      cards.forEach((card, k) => (buttons[k].hidden = only && (card.label !== label || card.guess !== guess)))
    }
    return element("td", {}, button)
  }
  $("matrix").append(
    element("tr", {}, element("th"), ...matrix.map((_, guess) => element("th", {scope: "col"}, guess))),
    ...matrix.map((row, label) =>
      element("tr", {}, element("th", {scope: "row"}, label), ...row.map((n, guess) => cell(n, label, guess))),
    ),
  )
}
