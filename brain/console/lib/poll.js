// Keeps a view's data fresh while the page can be seen.

import { changes } from "./api.js";
import { useEffect, useState } from "./dom.js";
import { useSignal, visible } from "./signal.js";

/** Gives `{data, error}`. The last good data stays through an error. One load runs at a time. */
export function usePoll(load, inputs = [], seconds = 3) {
  const [state, setState] = useState({});
  const isVisible = useSignal(visible);

  useEffect(() => {
    if (!isVisible) return;
    let timer, loading, wanted, ended;

    async function refresh() {
      wanted = loading;
      if (loading) return;
      loading = true;
      clearTimeout(timer);
      const outcome = await load().then(
        (data) => ({ data, error: null }),
        (error) => ({ error }),
      );
      loading = false;
      if (ended) return;
      setState((before) => ({ ...before, ...outcome }));
      timer = setTimeout(refresh, wanted ? 100 : seconds * 1000);
    }

    refresh();
    const stopListening = changes.listen(refresh);
    return () => {
      ended = true;
      clearTimeout(timer);
      stopListening();
    };
  }, [isVisible, ...inputs]);

  return state;
}
