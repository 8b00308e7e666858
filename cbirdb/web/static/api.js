// The server's JSON API.

import { showWaiting } from "./status.js";

const RETRY_MS = 1500;

async function request(path, { body, signal }) {
  for (;;) {
    const response = await fetch(path, { method: body ? "POST" : "GET", body, signal }).catch(() => {
      throw new Error("The server does not answer. Is cbirdb serve still running?");
    });
    if (response.ok) return response;
    if (response.status !== 503) {
      const { error } = await response.json().catch(() => ({}));
      throw new Error(error ?? `The server failed with status ${response.status}.`);
    }
    const hide = showWaiting();
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
    setTimeout(hide, RETRY_MS / 2); // overlaps the next attempt, so that the note does not blink
  }
}

/** Throws once the signal is aborted, so a late answer never reaches the page. */
async function json(path, signal, body) {
  const answer = await (await request(path, { body, signal })).json();
  signal.throwIfAborted();
  return answer;
}

function form(parts) {
  const body = new FormData();
  for (const [name, value] of Object.entries(parts)) if (value) body.append(name, value);
  return body;
}

const searchForm = ({ options, image, mask }) => form({ options: JSON.stringify(options), image, mask });

export const imageUrl = (id, view) => `/api/images/${id}/${view}`;
export const collection = (signal) => json("/api/collection", signal);
export const images = (choice, signal) => json(`/api/images?${new URLSearchParams(choice)}`, signal);
export const record = (id, signal) => json(`/api/images/${id}`, signal);
export const preview = (image, signal) => json("/api/preview", signal, form({ image }));
export const search = (asked, signal) => json("/api/search", signal, searchForm(asked));
export const csv = async (asked) => (await request("/api/search.csv", { body: searchForm(asked) })).blob();
