// Files into and out of the page.
import { createElement } from "./dom.js";

/** Calls `onFile` with each file that is chosen in `input`, or dropped on the page while `input` is visible. */
export function watchFileInput(input, onFile) {
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // Otherwise choosing the same file again, once corrected, would fire no event.
    if (file) onFile(file);
  };
  // On the whole document, because a file dropped outside the drop zone would replace the page.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      input.parentElement.classList.toggle("active", type === "dragover");
      if (type === "drop" && input.checkVisibility()) onFile(event.dataTransfer.files[0]);
    });
  }
}

/** The options of a request that uploads a copy of `file`, which later edits on disk do not affect. */
export async function createUploadRequest(file) {
  try {
    // The service detects the format from the bytes.
    const body = new Blob([await file.arrayBuffer()], { type: "text/csv" });
    return { method: "POST", body };
  } catch {
    const error = new Error(`${file.name} was changed or moved after you chose it. Choose it again.`);
    throw Object.assign(error, { isRetryable: false });
  }
}

export function saveFile(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
