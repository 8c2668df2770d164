// A window on a drawing, which pans and zooms by pointer and by keyboard.

import { button, fill, h, s } from "./dom.js";

/** @typedef {import("./diagram.js").Drawing} Drawing */
/** @typedef {{x: number, y: number, width: number, height: number}} Area */

const STEP = 1.3;
const LARGEST = 2;
/** Fitting enlarges a small drawing no further. */
const NATURAL = 1.1;
/** How far the pointer moves before a click becomes a drag. */
const SLACK = 4;
/** The height of a card without its rows. */
const HEAD = 46;
/** @type {Record<string, [number, number] | undefined>} */
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Viewer {
  /** @type {Drawing | undefined} */
  drawing;
  #x = 0;
  #y = 0;
  #scale = 1;
  /**
   * What is kept in view while the window changes size, until the user moves the drawing.
   * @type {(() => void) | undefined}
   */
  #framing;
  #stage = s("g");
  #canvas;
  #options;

  /**
   * @param {string} label
   * @param {object} [options]
   * @param {(card: number) => unknown} [options.choose] Takes a card that is clicked, or entered by keyboard.
   * @param {(direction: "in" | "out", card: number) => unknown} [options.overshoot] Takes a zoom past either end, and the nearest card.
   */
  constructor(label, options = {}) {
    this.#options = options;
    this.#canvas = s("svg", { role: "group", "aria-label": label }, this.#stage);
    this.#canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    this.#canvas.addEventListener("pointerdown", (event) => this.#drag(event));
    const tools = h(
      "div",
      { class: "viewer-tools segments" },
      button("−", () => this.#zoom(1 / STEP), { "aria-label": "Zoom out", title: "Zoom out (-)" }),
      button("+", () => this.#zoom(STEP), { "aria-label": "Zoom in", title: "Zoom in (+)" }),
      button("Fit", () => this.fit(), { title: "Show everything (0)" }),
    );
    this.element = h("div", { class: "viewer", on: { keydown: (event) => this.#key(event) } }, this.#canvas, tools);
    new ResizeObserver(() => this.#framing?.()).observe(this.element);
  }

  /**
   * Shows a drawing in place of the last one, without moving. The first is fitted.
   * @param {Drawing} drawing
   */
  show(drawing) {
    const isFirst = !this.drawing;
    this.drawing = drawing;
    drawing.cards.forEach((card, index) => {
      const { id, note } = drawing.diagram.cards[index];
      card.setAttribute("role", this.#options.choose ? "button" : "img");
      card.setAttribute("aria-label", `${id}, ${note}`);
      card.setAttribute("data-key", id);
      card.setAttribute("tabindex", index === 0 ? "0" : "-1");
      card.onclick = () => this.#options.choose?.(index);
      card.onfocus = () => {
        this.enterAt(index);
        if (card.matches(":focus-visible")) this.reveal(index);
      };
    });
    fill(this.#stage, drawing.root);
    if (isFirst) this.fit();
    else this.#framing?.();
  }

  /**
   * Makes a card the one that Tab reaches. The arrow keys lead on from it.
   * @param {number} index
   */
  enterAt(index) {
    this.#stage.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
    this.drawing?.cards[index]?.setAttribute("tabindex", "0");
  }

  /**
   * Shows these cards, or all. If that would take a scale below `least`, it shows what it can round the first.
   * @param {number[]} [cards]
   */
  fit(cards = [], least = 0) {
    this.#framing = () => {
      if (!this.drawing) return;
      const { diagram } = this.drawing;
      const chosen = cards.flatMap((index) => diagram.cards[index] ?? []);
      const area = chosen.length > 0 ? around(chosen) : { x: 0, y: 0, ...diagram };
      const scale = Math.max(this.#fitting(area), least);
      const [first = area] = chosen;
      const { clientWidth: width, clientHeight: height } = this.element;
      const x = offset(width, [area.x * scale, area.width * scale], (first.x + first.width / 2) * scale);
      const y = offset(
        height,
        [area.y * scale, area.height * scale],
        (first.y + Math.min(first.height, height / 2) / 2) * scale,
      );
      this.#place(x, y, scale);
    };
    this.#framing();
  }

  /** @param {number} index */
  isInView(index) {
    const card = this.drawing?.diagram.cards[index];
    if (!card) return true;
    const [left, top] = [this.#x + card.x * this.#scale, this.#y + card.y * this.#scale];
    const [right, bottom] = [left + card.width * this.#scale, top + Math.min(card.height, HEAD) * this.#scale];
    return left >= 0 && top >= 0 && right <= this.element.clientWidth && bottom <= this.element.clientHeight;
  }

  /**
   * Brings a card into view, if it is not.
   * @param {number} index
   */
  reveal(index) {
    const card = this.drawing?.diagram.cards[index];
    if (!card || this.isInView(index)) return;
    const [x, y] = [this.#x + (card.x + card.width / 2) * this.#scale, this.#y + (card.y + HEAD / 2) * this.#scale];
    this.#pan(this.element.clientWidth / 2 - x, this.element.clientHeight / 2 - y);
  }

  /**
   * The scale at which an area is all in view.
   * @param {{width: number, height: number}} area
   */
  #fitting({ width, height }) {
    return Math.max(0.01, Math.min(NATURAL, this.element.clientWidth / width, this.element.clientHeight / height));
  }

  /**
   * @param {number} x
   * @param {number} y
   * @param {number} scale
   */
  #place(x, y, scale) {
    [this.#x, this.#y, this.#scale] = [x, y, scale];
    this.#stage.setAttribute("transform", `translate(${x} ${y}) scale(${scale})`);
  }

  /**
   * @param {number} right
   * @param {number} down
   */
  #pan(right, down) {
    this.#framing = undefined;
    this.#place(this.#x + right, this.#y + down, this.#scale);
  }

  /**
   * Zooms round a point of the window.
   * @param {number} factor
   */
  #zoom(factor, x = this.element.clientWidth / 2, y = this.element.clientHeight / 2) {
    if (!this.drawing) return;
    const { diagram } = this.drawing;
    const scale = Math.min(LARGEST, Math.max(this.#fitting(diagram) * 0.7, this.#scale * factor));
    if (scale === this.#scale) {
      const [left, top] = [(x - this.#x) / scale, (y - this.#y) / scale];
      const card = least(diagram.cards, (card) =>
        Math.hypot(card.x + card.width / 2 - left, card.y + card.height / 2 - top),
      );
      if (factor !== 1) this.#options.overshoot?.(factor > 1 ? "in" : "out", card);
      return;
    }
    const ratio = scale / this.#scale;
    this.#framing = undefined;
    this.#place(x - (x - this.#x) * ratio, y - (y - this.#y) * ratio, scale);
  }

  /** @param {WheelEvent} event */
  #wheel(event) {
    event.preventDefault();
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) return this.#pan(-event.deltaX, 0);
    const frame = this.element.getBoundingClientRect();
    const turn = Math.max(-100, Math.min(100, event.deltaY * (event.ctrlKey ? 5 : 1)));
    this.#zoom(STEP ** (-turn / 120), event.clientX - frame.left, event.clientY - frame.top);
  }

  /** @param {PointerEvent} start */
  #drag(start) {
    if (start.button !== 0 || !start.isPrimary) return;
    const [held, x, y] = [new AbortController(), this.#x - start.clientX, this.#y - start.clientY];
    /** @param {PointerEvent} event */
    const move = ({ clientX, clientY, pointerId }) => {
      const isDragging = this.#canvas.hasPointerCapture(pointerId);
      if (!isDragging && Math.hypot(clientX - start.clientX, clientY - start.clientY) < SLACK) return;
      // The capture also keeps the click from the card where the drag began.
      this.#canvas.setPointerCapture(pointerId);
      this.#pan(x + clientX - this.#x, y + clientY - this.#y);
    };
    addEventListener("pointermove", move, { signal: held.signal });
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => held.abort(), { signal: held.signal });
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || !this.drawing) return;
    const [direction, from] = [DIRECTIONS[event.key], this.drawing.cards.findIndex((card) => card === event.target)];
    if (direction && (event.shiftKey || from < 0)) this.#pan(-80 * direction[0], -80 * direction[1]);
    else if (direction)
      this.drawing.cards[neighbour(this.drawing.diagram.cards, from, direction)]?.focus({ preventScroll: true });
    else if (from >= 0 && (event.key === "Enter" || event.key === " ")) this.#options.choose?.(from);
    else if (event.key === "+" || event.key === "=") this.#zoom(STEP);
    else if (event.key === "-") this.#zoom(1 / STEP);
    else if (event.key === "0") this.fit();
    else return;
    event.preventDefault();
  }
}

/**
 * The shift that centres a stretch in a window or, if it is too long, shows as much of it as it can round a point.
 * @param {number} room
 * @param {[start: number, length: number]} stretch
 * @param {number} point
 */
function offset(room, [start, length], point) {
  if (length <= room) return (room - length) / 2 - start;
  return Math.min(-start, Math.max(room - length - start, room / 2 - point));
}

/**
 * @param {Area[]} areas
 * @returns {Area}
 */
function around(areas, margin = 24) {
  const [x, y] = [Math.min(...areas.map((area) => area.x)) - margin, Math.min(...areas.map((area) => area.y)) - margin];
  const right = Math.max(...areas.map((area) => area.x + area.width));
  const bottom = Math.max(...areas.map((area) => area.y + area.height));
  return { x, y, width: right + margin - x, height: bottom + margin - y };
}

/**
 * The index of the card that is nearest in a direction, or -1.
 * @param {Area[]} cards
 * @param {number} from
 * @param {[number, number]} direction
 */
function neighbour(cards, from, [right, down]) {
  const start = cards[from];
  return least(cards, (card) => {
    const [x, y] = [card.x + card.width / 2 - start.x - start.width / 2, card.y - start.y];
    const [ahead, aside] = [x * right + y * down, Math.abs(x * down + y * right)];
    return ahead > (right ? start.width / 2 : 0) ? ahead + 3 * aside : Infinity;
  });
}

/**
 * The index of the item with the least finite cost, or -1.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => number} cost
 */
function least(items, cost) {
  const costs = items.map(cost);
  const lowest = costs.reduce((a, b) => Math.min(a, b), Infinity);
  return lowest < Infinity ? costs.indexOf(lowest) : -1;
}
