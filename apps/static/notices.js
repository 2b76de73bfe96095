// Messages at the top of the page. They stay until dismissed, or until their topic is settled.

import {$, element} from "./dom.js"

$("notices").addEventListener("click", (event) => event.target.closest("button")?.closest(".notice").remove())

/** Replaces the topic's last notice. `action` is a button: {label, run}. */
export function notify(topic, text, action = null) {
  settle(topic)
  const notice = $("notice").content.firstElementChild.cloneNode(true)
  notice.dataset.topic = topic
  notice.firstElementChild.textContent = text
  if (action) notice.firstElementChild.after(element("button", {onclick: action.run}, action.label))
  $("notices").append(notice)
}

export function settle(topic) {
  $("notices").querySelector(`[data-topic="${topic}"]`)?.remove()
}
