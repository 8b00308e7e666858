// Pictures that are dropped, pasted or picked. They stay in this tab's memory, under a key in the address.

import { NO_QUERY, go } from "./address.js";
import { byId } from "./dom.js";

export const uploads = new Map();

function take(file) {
  if (!file) return;
  const upload = crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
  uploads.set(upload, file);
  go({ ...NO_QUERY, upload });
}

export function acceptPictures() {
  const [picker, veil] = [byId("file"), byId("dropping")];
  for (const button of document.querySelectorAll("[data-picks]")) button.onclick = () => picker.click();
  picker.onchange = () => {
    take(picker.files[0]);
    picker.value = ""; // so that the same file can be picked again
  };
  addEventListener("paste", (event) => take(event.clipboardData.files[0]));
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    veil.hidden = false;
  });
  veil.ondragleave = () => (veil.hidden = true);
  addEventListener("drop", (event) => {
    event.preventDefault();
    veil.hidden = true;
    take(event.dataTransfer.files[0]);
  });
}
