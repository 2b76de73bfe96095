// A button that shows a small cloud.

import {unpack} from "./connection.js"
import {element} from "./dom.js"
import {colour, Stage} from "./stage.js"

export function cloudButton({points, dimension, label, caption = "", onclick}) {
  const canvas = element("canvas")
  const cloud = {points: unpack(points)}
  const stage = new Stage(canvas, () => stage.dots(cloud, dimension, 0.026, colour("text")))
  stage.look(0, 0, dimension === 3 ? 1.05 : 0.47)
  return element("button", {ariaLabel: label, title: label, onclick}, canvas, caption)
}
