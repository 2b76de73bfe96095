// Links to share. A lesson is a link that also holds a question, and the controls that it needs.

import {copy} from "./clipboard.js"
import {$, element, setText} from "./dom.js"
import {notify} from "./notices.js"

/** What a lesson can hide: each element with data-control, which holds its name. */
const parts = [...document.querySelectorAll("main [data-control]")]

export function offerLessons({state, update, query}) {
  const isWanted = (name) => state.show === null || state.show.split(".").includes(name)

  function apply() {
    for (const part of parts) part.classList.toggle("withheld", !isWanted(part.dataset.control))
    for (const section of document.querySelectorAll(".setup > *")) {
      const own = parts.filter((part) => section.contains(part) && !part.closest("[hidden]"))
      section.classList.toggle("withheld", own.length > 0 && own.every((part) => part.closest("[data-control].withheld")))
    }
    document.body.classList.toggle("in-lesson", Boolean(state.question))
    $("lesson").hidden = !state.question && state.show === null
    $("show-all").hidden = state.show === null
    setText($("question"), state.question)
  }
  apply()
  $("show-all").onclick = () => {
    update({show: null})
    apply()
  }

  async function share(settings, button) {
    const link = new URL(query(settings), location.href).href
    if (state.file || state.target_file) notify("link", "The link holds your settings, but not your file.")
    if (!(await copy(link, button))) notify("link", `Copy this link: ${link}`)
  }
  $("copy-link").onclick = () => share(state, $("copy-link"))

  $("make-lesson").onclick = () => {
    const offered = parts.filter((part) => !part.closest("[hidden]"))
    const labels = new Map(offered.map(({dataset}) => [dataset.control, dataset.label]))
    const box = ([name, label]) =>
      element("label", {className: "switch"}, element("input", {type: "checkbox", value: name, checked: isWanted(name)}), label)
    $("lesson-controls").replaceChildren(...[...labels].map(box))
    $("lesson-question").value = state.question
    $("lesson-maker").showModal()
  }
  $("copy-lesson").onclick = () => {
    // A control that only appears later, such as a local block's radius, stays unless it was refused.
    const refused = [...$("lesson-controls").querySelectorAll("input:not(:checked)")].map((box) => box.value)
    const names = new Set(parts.map((part) => part.dataset.control))
    const show = refused.length ? [...names].filter((name) => !refused.includes(name)).join(".") : null
    share({...state, theme: "auto", question: $("lesson-question").value.trim(), show}, $("copy-lesson"))
  }
}
