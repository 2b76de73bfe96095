// Runs before the first paint. The link's theme wins, then this browser's last choice, then the system's.
{
  const root = document.documentElement
  const remembered = (choice = null) => {
    try {
      if (choice) localStorage.setItem("sdnlab-theme", choice)
      return localStorage.getItem("sdnlab-theme")
    } catch {
      return null // storage is blocked
    }
  }
  if (root.dataset.theme === "auto") {
    root.dataset.theme = remembered() ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")
  }
  addEventListener("click", (event) => {
    if (event.target !== document.getElementById("theme")) return
    root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark"
    remembered(root.dataset.theme)
    dispatchEvent(new Event("sdnlab:chosen-theme"))
  })
}
