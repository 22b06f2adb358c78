// The player's volume, speed and full screen.

import { $ } from "./dom.js";

const [mute, volume, speed, fullScreen] = ["#mute", "#volume", "#speed", "#full-screen"].map($);

/** Both video elements take each setting, since they swap at every cut. */
function apply() {
  for (const video of document.querySelectorAll("#screen video")) {
    video.muted = mute.ariaPressed === "true";
    video.volume = volume.valueAsNumber;
    // Loading a clip resets the rate to the default one.
    video.playbackRate = video.defaultPlaybackRate = Number(speed.value);
  }
}

function setMuted(isMuted) {
  mute.ariaPressed = String(isMuted);
  apply();
}

mute.onclick = () => setMuted(mute.ariaPressed !== "true");
volume.oninput = () => setMuted(false);
speed.onchange = apply;
// A browser may restore the controls' values on a reload.
addEventListener("pageshow", apply);

fullScreen.hidden = !document.fullscreenEnabled;
fullScreen.onclick = $("#screen").ondblclick = () =>
  document.fullscreenElement ? document.exitFullscreen() : $("#player").requestFullscreen();
