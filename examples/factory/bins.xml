<bins>
  <bin part="bolt" at="A-03"/>
  <bin part="flange" at="C-11"/>
  <bin part="shaft" at="F-07"/>
</bins>
