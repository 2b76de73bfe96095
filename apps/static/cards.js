// Small clouds: on a button, or with a caption.

import {unpack} from "./connection.js"
import {element} from "./dom.js"
import {colour, Stage} from "./stage.js"

function thumbnail(points, dimension, radius) {
  const canvas = element("canvas")
  const cloud = {points: unpack(points)}
  const stage = new Stage(canvas, () => stage.dots(cloud, dimension, radius, colour("text")))
  stage.look(0, 0, dimension === 3 ? 1.05 : 0.47)
  return canvas
}

export const cloudButton = ({points, dimension, label, caption = "", onclick}) =>
  element("button", {ariaLabel: label, title: label, onclick}, thumbnail(points, dimension, 0.026), caption)

export const cloudCard = ({points, caption}) => element("div", {title: caption}, thumbnail(points, 2, 0.016), element("span", {}, caption))
