// A browser does not tell a page why its socket was refused, so a page that stays empty asks.
setTimeout(async () => {
  if (!document.querySelector("main:empty")) return
  const answer = await fetch(`apps/refusal?origin=${encodeURIComponent(location.origin)}`).catch(() => null)
  const reason = answer?.ok && (await answer.text())
  const note = /** @type {HTMLElement} */ (document.querySelector(".waiting"))
  if (!reason) return
  note.textContent = reason
  note.style.visibility = "visible"
}, 2000)
