<job no="41" machine="press-2">
  <needs part="flange" count="20"/>
  <needs part="bolt" count="160"/>
</job>
