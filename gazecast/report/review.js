"use strict";
// All that comes from the study is set as text, never as markup.
const byId = (id) => document.getElementById(id);
const study = JSON.parse(byId("study").textContent);
const colours = new Map(study.colours);
const video = document.querySelector("video");
const PAGE = 100; // bouts that are listed at a time
const LEAD_S = 0.5; // played before and after a bout
const TICKS_S = [0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 14400];

const asBout = ([start, end, label, tier, confidence, isUnfamiliar]) => ({ start, end, label, tier, confidence, isUnfamiliar });
for (const recording of study.recordings) {
  recording.coding = recording.coding.map(asBout);
  recording.bouts = recording.bouts.map((bout) => ({ ...asBout(bout), recording }));
}
let shown = null; // the recording
let time = 0;
let stopAt = Infinity;
let queue = [];
let chosen = -1; // in the queue

function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

const percent = (share) => `${Math.round(100 * share)}%`;
const across = (seconds) => `${(100 * seconds) / shown.duration_s}%`;
const isCoded = (recording) => recording.coded_share >= 0.5;

function clock(seconds) {
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

function addLabel(parent, label) {
  add(parent, "span", "", "swatch").style.background = `rgb(${colours.get(label)})`;
  parent.append(label);
}

function markCurrent(list, number) {
  [...list.children].forEach((entry, own) => entry.setAttribute("aria-current", own === number));
}

function listRecordings() {
  for (const recording of study.recordings) {
    const entry = add(byId("recordings"), "button", recording.name, "entry");
    if (study.codeNext.includes(recording.name)) add(entry, "span", "code next", "tag");
    if (recording.unfamiliar_share >= 0.01) add(entry, "span", `${percent(recording.unfamiliar_share)} unfamiliar`, "tag unfamiliar");
    const coding = recording.agreement === null ? "not coded" : `agrees ${percent(recording.agreement)}`;
    const facts = [clock(recording.duration_s), `confidence ${percent(recording.confidence)}`, coding, recording.status];
    add(entry, "small", facts.filter(Boolean).join(" · "));
    entry.onclick = () => show(recording);
  }
}

function listBouts() {
  const scopes = { one: [shown], all: study.recordings, uncoded: study.recordings.filter((each) => !isCoded(each)) };
  queue = scopes[byId("scope").value].flatMap((recording) => recording.bouts);
  queue.sort((one, other) => one.confidence - other.confidence);
  chosen = -1;
  byId("bouts").replaceChildren();
  listMore();
}

function listMore() {
  const list = byId("bouts");
  for (const bout of queue.slice(list.children.length, list.children.length + PAGE)) {
    const number = list.children.length;
    const entry = add(list, "button", "", "entry");
    add(entry, "b", percent(bout.confidence));
    addLabel(entry, bout.label);
    if (bout.isUnfamiliar) add(entry, "span", "unfamiliar", "tag unfamiliar");
    add(entry, "small", [bout.recording.name, bout.tier, `${clock(bout.start)} to ${clock(bout.end)}`].filter(Boolean).join(" · "));
    entry.onclick = () => choose(number);
  }
  byId("more").hidden = list.children.length === queue.length;
}

function choose(number) {
  const bout = queue[number];
  if (!bout) return;
  if (number >= byId("bouts").children.length) listMore();
  show(bout.recording);
  markCurrent(byId("bouts"), (chosen = number));
  byId("bouts").children[number].scrollIntoView({ block: "nearest" });
  seek(Math.max(0, bout.start - LEAD_S));
  stopAt = bout.end + LEAD_S;
  video.play().catch(() => {}); // a missing video is reported by its own error
}

function show(recording) {
  if (recording === shown) return;
  shown = recording;
  markCurrent(byId("recordings"), study.recordings.indexOf(recording));
  byId("name").textContent = recording.name;
  setPlayable(Boolean(recording.video));
  video.src = recording.video ?? "";
  for (const id of ["names", "lanes", "legend"]) byId(id).replaceChildren();
  for (const tier of recording.tiers) {
    const [coded, drafted] = [recording.coding, recording.bouts].map((bouts) => bouts.filter((bout) => bout.tier === tier));
    drawLane("coded", tier, coded, drawLabel);
    drawLane("model", tier, drafted, drawLabel);
    drawLane("confidence", tier, drafted, drawConfidence);
  }
  const labels = new Set([...recording.bouts, ...recording.coding].map((bout) => bout.label));
  for (const label of [...labels].sort()) addLabel(add(byId("legend"), "span"), label);
  seek(0);
  zoom();
  if (byId("scope").value === "one") listBouts();
}

function setPlayable(isPlayable) {
  byId("screen").hidden = !isPlayable;
  byId("problem").hidden = isPlayable;
}

function drawLane(kind, tier, bouts, draw) {
  add(byId("names"), "div", tier ? `${tier}: ${kind}` : kind);
  const lane = add(byId("lanes"), "div", "", `lane ${kind}`);
  for (const bout of bouts) {
    const block = add(lane, "div");
    Object.assign(block.style, { left: across(bout.start), width: across(bout.end - bout.start) });
    block.title = `${described(bout)}, ${clock(bout.start)} to ${clock(bout.end)}`;
    draw(block, bout);
  }
}

function drawLabel(block, bout) {
  const [red, green, blue] = colours.get(bout.label);
  block.textContent = bout.label === "background" ? "" : bout.label;
  block.style.background = `rgb(${[red, green, blue]})`;
  block.style.color = 0.3 * red + 0.59 * green + 0.11 * blue < 135 ? "#fff" : "#000";
}

function drawConfidence(block, bout) {
  if (bout.isUnfamiliar) block.className = "unfamiliar";
  else block.style.height = percent(bout.confidence);
}

function described(bout) {
  if (bout.confidence === undefined) return bout.label;
  return `${bout.label} (${bout.isUnfamiliar ? "unfamiliar footage" : percent(bout.confidence)})`;
}

function zoom() {
  const factor = 2 ** byId("zoom").value;
  byId("strip").style.width = `${100 * factor}%`;
  const tick = TICKS_S.find((seconds) => shown.duration_s / factor / seconds <= 10) ?? TICKS_S.at(-1);
  byId("axis").replaceChildren();
  for (let seconds = 0; seconds < shown.duration_s; seconds += tick) {
    add(byId("axis"), "span", clock(seconds).replace(".0", "")).style.left = across(seconds);
  }
  drawPresent();
}

function seek(seconds) {
  video.currentTime = time = seconds;
  stopAt = Infinity;
  drawPresent();
}

function drawPresent() {
  byId("playhead").style.left = across(time);
  const scroller = byId("scroller");
  const x = byId("playhead").offsetLeft;
  if (x < scroller.scrollLeft || x > scroller.scrollLeft + scroller.clientWidth) scroller.scrollLeft = x - scroller.clientWidth / 4;
  const at = (bouts) => bouts.filter((bout) => bout.start <= time && time < bout.end).map(described).join(", ");
  byId("now").textContent = `${clock(time)} · model: ${at(shown.bouts) || "-"} · coded: ${at(shown.coding) || "-"}`;
  drawGaze();
}

function drawGaze() {
  const rings = byId("rings");
  rings.replaceChildren();
  const places = shown.gaze?.[Math.floor(time * shown.fps + 1e-3)];
  if (!places || !video.videoWidth) return;
  const scale = Math.min(video.clientWidth / video.videoWidth, video.clientHeight / video.videoHeight);
  rings.style.inset = `${(video.clientHeight - scale * video.videoHeight) / 2}px ${(video.clientWidth - scale * video.videoWidth) / 2}px`;
  for (let index = 0; index < places.length; index += 2) {
    if (places[index] >= 0) Object.assign(add(rings, "div").style, { left: `${places[index] / 10}%`, top: `${places[index + 1] / 10}%` });
  }
}

function followVideo() {
  if (!video.readyState) return;
  time = video.currentTime;
  if (time >= stopAt) {
    stopAt = Infinity;
    video.pause();
  }
  drawPresent();
}

function followPlayback() {
  followVideo();
  if (!video.paused) requestAnimationFrame(followPlayback);
}

video.onplay = followPlayback;
video.onseeked = video.onloadeddata = followVideo;
video.onerror = () => setPlayable(false);
byId("strip").onclick = (event) => {
  const { left, width } = byId("strip").getBoundingClientRect();
  seek((shown.duration_s * (event.clientX - left)) / width);
};
byId("zoom").oninput = zoom;
byId("scope").onchange = listBouts;
byId("more").onclick = listMore;
document.onkeydown = (event) => {
  const move = { n: 1, p: -1 }[event.key.toLowerCase()];
  if (move && !event.ctrlKey && !event.metaKey) choose(chosen + move);
};

if (study.recordings.every(isCoded)) byId("scope").value = "all";
listRecordings();
show(study.recordings[0]);
listBouts();
