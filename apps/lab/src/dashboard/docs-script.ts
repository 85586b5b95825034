/** Runs on the OpenAPI page. It links back to the dashboard, and loads the page again if a script did not arrive. */
export const DOCS_SCRIPT = `
  document.body.insertAdjacentHTML('afterbegin', \`
    <nav style="background: #0d1117">
      <a href="/" style="display: inline-block; padding: 0 20px; color: #58a6ff; font: 15px/48px system-ui, sans-serif;
        text-decoration: none; outline-offset: -4px">← Dashboard</a>
    </nav>\`);
  addEventListener('load', () => setTimeout(() => window.ui || location.reload(), 1000));`;
