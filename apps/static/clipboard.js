// Copying text, with a word on the button to say that it worked.

/** Returns whether the text was copied. */
export async function copy(text, button) {
  if (!(await write(text))) return false
  const label = button.lastElementChild
  label.dataset.usual ??= label.textContent
  label.textContent = "Copied"
  setTimeout(() => (label.textContent = label.dataset.usual), 1500)
  return true
}

async function write(text) {
  try {
    await navigator.clipboard.writeText(text)
    return true
  } catch {
    // A classroom's plain http has no clipboard API, but still has the copy command.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text)
      event.preventDefault()
    }
    document.addEventListener("copy", fill, {once: true})
    const copied = document.execCommand("copy")
    document.removeEventListener("copy", fill)
    return copied
  }
}
