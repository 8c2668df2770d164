<floors><floor shelf="north">1</floor><floor shelf="south">2</floor></floors>
